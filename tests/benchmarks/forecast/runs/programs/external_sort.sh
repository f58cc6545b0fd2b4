echo ready; seq 1 7000000 | LC_ALL=C sort -S 120M --parallel=1 -T . -k1.3 >/dev/null
