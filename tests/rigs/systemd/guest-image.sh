# Sourced by in-systemd-vm and in-systemd-box: builds the guest once, and stages CMD and jobtop in $run.
PATH=$PATH:/usr/sbin
(($#)) || die "usage: ${0##*/} CMD..."
((EUID == 0)) || die "needs root"
[[ $(uname -m) == x86_64 ]] || die "needs an x86_64 host"
for need in mmdebstrap:mmdebstrap mke2fs:e2fsprogs; do
    command -v "${need%:*}" >/dev/null ||
        die "${need#*:} is missing: apt-get install --no-install-recommends mmdebstrap e2fsprogs"
done

packages=(linux-image-amd64 initramfs-tools systemd systemd-sysv systemd-oomd udev kmod dbus dbus-user-session
    libpam-systemd openssh-server openssh-client sudo procps iproute2 iptables python3 tmux curl jq openssl
    tini catatonit busybox-static podman crun runc conmon uidmap containerd docker.io containernetworking-plugins
    slurmctld slurmd slurm-client munge etcd-server)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/jobtop-rigs
image=$cache/systemd-$(sha256sum <<<"${packages[*]}" | cut -c1-12)
kubernetes=$cache/kubernetes-1.34
limit=${VM_TIMEOUT:-900}
run=$(mktemp -d)
trap 'rm -rf "$run"' EXIT

build_image() {
    local root=$run/root
    # The host's own Debian mirrors. The namespaces end whatever a package's scripts might start or mount.
    apt-get indextargets --format '$(ORIGIN) deb $(REPO_URI) $(RELEASE) $(COMPONENT)' |
        sed -n 's/^Debian //p' | sort -u >"$run/sources.list"
    [[ -s $run/sources.list ]] || die "apt knows no Debian mirror: try apt-get update"
    unshare --pid --fork --mount-proc --kill-child mmdebstrap --quiet --variant=apt --include="${packages[*]}" \
        --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/doc/*' \
        --dpkgopt='path-exclude=/lib/modules/*/kernel/drivers/gpu/*' \
        --dpkgopt='path-exclude=/lib/modules/*/kernel/drivers/media/*' \
        --dpkgopt='path-exclude=/lib/modules/*/kernel/sound/*' \
        --setup-hook='mkdir -p "$1/etc/initramfs-tools/conf.d" "$1/usr/share/initramfs-tools/modules.d"
            echo MODULES=list >"$1/etc/initramfs-tools/conf.d/rig"
            printf "%s\n" virtio_pci virtio_blk ext4 crc32c_generic >"$1/usr/share/initramfs-tools/modules.d/rig"' \
        bookworm "$root" "$run/sources.list" >&2 || die "cannot build the guest's root"
    systemctl --quiet --root="$root" disable docker.service docker.socket containerd slurmctld slurmd munge etcd \
        systemd-oomd podman.service podman.socket podman-restart podman-auto-update.service podman-auto-update.timer \
        apt-daily.timer apt-daily-upgrade.timer fstrim.timer
    echo node1 >"$root/etc/hostname"
    printf '127.0.0.1 localhost\n127.0.0.2 node1\n' >"$root/etc/hosts"
    : >"$root/etc/resolv.conf"
    printf 'ListenAddress 127.0.0.1\nListenAddress 127.0.0.2\n' >"$root/etc/ssh/sshd_config.d/rig.conf"
    printf 'StrictHostKeyChecking accept-new\nLogLevel ERROR\n' >"$root/etc/ssh/ssh_config.d/rig.conf"
    # One throwaway key: root may log in as anyone, and each user as themselves.
    chroot "$root" sh -ec 'useradd -m -s /bin/bash alice; useradd -m -s /bin/bash bob; mkdir -p /root/.ssh'
    for user in root alice bob; do
        home=$root/home/$user; [[ $user == root ]] && home=$root/root
        mkdir -p "$home/.ssh"
        ssh-keygen -q -t ed25519 -N '' -C "$user" -f "$home/.ssh/id_ed25519"
        cat "$root/root/.ssh/id_ed25519.pub" "$home/.ssh/id_ed25519.pub" >"$home/.ssh/authorized_keys"
        chroot "$root" chown -R "$user:" "${home#"$root"}/.ssh"
    done
    mkdir -p "$root"/{out,rig,opt/rig}
    cp "$here/rig.service" "$root/etc/systemd/system"
    systemctl --quiet --root="$root" enable rig.service
    rm -rf "$image.new" && mkdir "$image.new"
    mv "$root"/boot/vmlinuz-* "$image.new/vmlinuz"
    mv "$root"/boot/initrd.img-* "$image.new/initrd"
    mke2fs -q -t ext4 -O ^has_journal -d "$root" "$image.new/disk" 10G >/dev/null
    rm -rf --one-file-system "$root"
    mv "$image.new" "$image"
}
fetch_kubernetes() {
    command -v micromamba >/dev/null || die "micromamba is missing; Kubernetes comes from conda-forge"
    micromamba create -q -y -r "$run/mamba" -p "$run/k8s" -c conda-forge \
        kubernetes-server=1.34 kubernetes-client=1.34 >&2 || die "cannot install Kubernetes from conda-forge"
    mkdir -p "$run/k8s-bin/bin"
    cp "$run"/k8s/bin/{kubelet,kubectl,kube-apiserver,kube-scheduler,kube-controller-manager} "$run/k8s-bin/bin"
    mke2fs -q -t ext4 -O ^has_journal -d "$run/k8s-bin" "$kubernetes.new" 1G >/dev/null
    mv "$kubernetes.new" "$kubernetes"
}
mkdir -p "$cache"
{ flock 9; [[ -d $image ]] || build_image; } 9>"$image.lock"
if [[ ${VM_KUBERNETES-} ]]; then
    { flock 9; [[ -f $kubernetes ]] || fetch_kubernetes; } 9>"$kubernetes.lock"
fi

# /opt/rig in the guest: jobtop with its dependencies, the guest's rigs, and a copy of the current folder if it is small.
python=${JOBTOP_PYTHON:-$(dirname "$(command -v jobtop || echo /none/)")/python}
mkdir -p "$run"/{extra,io,out}
cp -r "$here/guest" "$run/extra/bin"
"$python" "$here/copy_jobtop.py" "$run/extra" || die "set JOBTOP_PYTHON to a Python 3.11 that has jobtop"
(($(du -sm --exclude='./.?*' . | cut -f1) < 200)) || die "the current folder is copied to the guest, and must be under 200M"
mkdir "$run/extra/work"
tar -c --exclude='./.?*' --exclude=__pycache__ . | tar -x -C "$run/extra/work"
chmod -R a+rX "$run/extra"

cat >"$run/io/supervise" <<'EOF'
echo /opt/rig/lib >/usr/lib/python3/dist-packages/rig.pth
printf '#!/usr/bin/python3\nimport sys\nfrom jobtop_tui.cli import main\nsys.exit(main())\n' >/usr/local/bin/jobtop
chmod 755 /usr/local/bin/jobtop
ln -s /opt/rig/bin/* /usr/local/bin
[[ -b /dev/vdc ]] && mkdir /opt/kubernetes && mount -o ro /dev/vdc /opt/kubernetes
[[ -d /opt/kubernetes ]] && ln -s /opt/kubernetes/bin/* /usr/local/bin
# getaddrinfo with AI_ADDRCONFIG finds nothing while 127.0.0.1 is the only IPv4 address.
ip address add 127.0.0.2/8 dev lo
cp /rig/command /run/rig-command
ssh -n root@localhost bash /run/rig-command >>/rig/out 2>>/rig/err &
# A process that CMD left behind may keep the connection open.
while [[ ! -s /run/rig-status ]] && kill -0 $! 2>/dev/null; do sleep 1; done
sleep 2
cp /run/rig-status /rig/status
EOF
echo "cd /opt/rig/work && ${*@Q}; echo \$? >/run/rig-status" >"$run/io/command"
touch "$run"/{console,io/out,io/err}
