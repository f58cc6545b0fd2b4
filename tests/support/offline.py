"""Keeps a third-party stack away from the network."""

# A launch gets a network with only loopback, and ends with the shell that watches it.
ISOLATED = ["unshare", "-npf", "--mount-proc", "--kill-child", "sh", "-c", 'ip link set lo up; "$@"', "init"]
ENVIRONMENT = {"GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1", "DS_ACCELERATOR": "cpu"}
