# A master and two workers: `pool.pl HOW`. It says "ready", and dies when its input closes.
use IO::Socket;

my $how = shift;
$| = 1;
sub tick { select undef, undef, undef, .2 while 1 }
sub note { open NOTE, ">", "note$$"; syswrite NOTE, "up\n" }
sub port { IO::Socket::INET->new(Listen => 2, LocalAddr => "127.0.0.1") }

if ($how eq "client") {
    my $master = IO::Socket::INET->new("127.0.0.1:" . shift) or die;
    note;
    tick;
} elsif ($how =~ /^tcp/) {
    my $port = port;
    for (1, 2) {
        fork or exec $^X, $0, "client", $port->sockport;
        push @kept, scalar $port->accept;
    }
    if ($how eq "tcp-server") {    # it only drops its idle clients
        @kept = ();
        fork or tick;
    }
} elsif ($how eq "own-input") {
    for (1, 2) {
        pipe my $input, my $feed;
        if (!fork) { @kept = (); close $feed; open STDIN, "<&", $input; close $input; note; tick }
        push @kept, $feed;
    }
} elsif ($how eq "same-input") {
    fork or tick for 1, 2;
} else {
    pipe my $tasks, my $feed;
    for (1, 2) {
        next if fork;
        vec(my $wanted = "", fileno $tasks, 1) = 1;
        select undef, undef, undef, 2.1;
        select $wanted, undef, undef, undef;
    }
    fork or tick if $how eq "fed-queue";
}
print "ready\n";
exit if $how =~ /server|same|fed/;    # these are left on purpose
<STDIN>;
kill KILL => $$;
