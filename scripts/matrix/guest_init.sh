#!/busybox sh
# shellcheck shell=dash disable=SC2154 # guest.py writes /settings
# Process 1 of a guest. Its serial ports carry the kernel's messages, the command's output, and the exit status.
set -eu
/busybox mkdir -p /bin /host /changes /checkout /all-modules /new
/busybox --install -s /bin
# shellcheck disable=SC1091
. /settings

for module in /modules/*.ko; do
    insmod "$module"
done
mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000,access=any host /host
mount -t tmpfs tmpfs /changes
mkdir /changes/upper /changes/work
mount -t overlay -o lowerdir=/host,upperdir=/changes/upper,workdir=/changes/work overlay /new

# The checkout and the kernel's modules may lie under /tmp, which is about to be covered.
mount --bind "/new$kernel/lib/modules" /all-modules
mount --bind "/new$checkout" /checkout
if [ "${disk-}" ]; then
    mount -t devtmpfs devtmpfs /dev
    umount /new
    mount -t ext4 -o noatime "/dev/$disk" /new
fi
mkdir -p /new/lib/modules /new/proc /new/sys /new/run
mount --move /all-modules /new/lib/modules
mount -t proc proc /new/proc
mount -t sysfs sysfs /new/sys
mount -t cgroup2 cgroup2 /new/sys/fs/cgroup
mkdir /new/sys/fs/cgroup/freezer
mount -t cgroup -o freezer cgroup /new/sys/fs/cgroup/freezer
mount -t devtmpfs devtmpfs /new/dev
mkdir /new/dev/pts /new/dev/shm
mount -t devpts devpts /new/dev/pts
for folder in dev/shm run tmp; do
    mount -t tmpfs tmpfs /new/$folder
done
# Without libc's debug file, as on most machines, each run of stakeout takes half as long.
mkdir -p /new/usr/lib/debug
mount -t tmpfs tmpfs /new/usr/lib/debug
# As on Ubuntu and Fedora. Otherwise a target's many busy threads leave the tests little of the two slow CPUs.
echo 1 >/new/proc/sys/kernel/sched_autogroup_enabled
mkdir -p "/new$checkout" /checkout/build/fixtures
mount --move /checkout "/new$checkout"
chmod 1777 "/new$checkout/build/fixtures"
if [ "${shared-}" ]; then
    mount -t 9p -o trans=virtio,version=9p2000.L,cache=mmap,msize=512000,access=client shared "/new$shared"
    for compiler in $compilers; do
        ln -s "$checkout/scripts/matrix/host_compiler.sh" "/new/usr/local/bin/$compiler"
    done
    export STAKEOUT_BUILD="$build" STAKEOUT_SHARED="$shared" STAKEOUT_FIXTURES="$shared/fixtures"
    export STAKEOUT_REQUESTS="$requests"
fi
# The user nobody must reach the checkout, also under /root.
folder=$(dirname "${shared-$checkout/build}")
while [ "$folder" != / ]; do
    chmod o+rx "/new$folder"
    folder=$(dirname "$folder")
done
ln -s /proc/self/fd /new/dev/fd
ln -s fd/0 /new/dev/stdin
ln -s fd/1 /new/dev/stdout
ln -s fd/2 /new/dev/stderr
ip link set lo up

# The kernel patches its scheduler whenever the first perf event opens or the last one closes, and QEMU can go on running
# the breakpoint that was there meanwhile, which is a panic. So a dummy event stays open.
cat >/new/run/hold-perf-event <<'END'
my $attributes = pack("L L Q x112", 1, 128, 9);
syscall($ARGV[0], $attributes, 0, -1, -1, 0) >= 0 or die "perf_event_open: $!";
sleep;
END

# stty waits until a port's output has gone.
cat >/new/run/init <<END
exec </dev/null 3>/dev/$output_port 4>/dev/$status_port
stty -opost <&3
perl /run/hold-perf-event $perf_event_open 2>&3 3>&- 4>&- &
cd "\$1" && sh -c "\$2" >&3 2>&3 3>&- 4>&-
echo \$? >&4
stty -opost <&3
stty -opost <&4
exec /bin/busybox reboot -f
END
export PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/tmp LANG=C.UTF-8 TERM=dumb STAKEOUT_GUEST=1
exec switch_root /new /bin/sh /run/init "$checkout" "$command"
