#!/busybox sh
# The guest's first process: the kernel's modules and file systems, and then the host's Python.
set -e
/busybox mkdir -p /bin /dev /proc /sys /run /host /copies /scratch /guest
/busybox --install -s /bin
mount -t devtmpfs dev /dev
mount -t proc proc /proc
while read -r module options; do
    insmod "/modules/$module" $options
done < /modules/order
rm -r /modules

mount -t sysfs sys /sys
mount -t configfs config /sys/kernel/config
mount -t cgroup2 none /sys/fs/cgroup
mount -t tmpfs -o mode=755 run /run
mkdir /dev/shm /dev/pts
mount -t tmpfs shm /dev/shm
mount -t devpts pts /dev/pts
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
mount -t tmpfs scratch /scratch
mkdir /scratch/upper /scratch/work
ip link set lo up

# The server inherits the way back to this root, and the line to the host.
until [ -e /dev/vport*p1 ]; do sleep 0.02; done
exec 3< / 4<> "$(echo /dev/vport*p1)"
until read -r python server mapped <&4; do sleep 0.02; done
# Paths come in hex, so that each is one word.
path() { echo "$1" | xxd -r -p; }

mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 root /host
mount -t proc proc /host/proc
# A guest that is to be saved maps copies of Python's libraries, so that it can let go of /host.
mount -t tmpfs copies /copies
number=0
for word in $mapped; do
    file=/host$(path "$word")
    cp "$file" /copies/$((number += 1))
    mount -o bind /copies/$number "$file"
done

export HOME=/root
exec chroot /host "$(path "$python")" -I "$(path "$server")"
