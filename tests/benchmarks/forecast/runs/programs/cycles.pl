$| = 1; print "ready\n";
while (1) { my $node = {text => join ",", map { rand } 1 .. 12}; $node->{kids} = [map { {parent => $node, n => $_} } 1 .. 2]; }
