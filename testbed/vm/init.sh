#!/busybox sh
# The guest's first process: the host's files under a throwaway overlay, then the server.
set -e
/busybox mkdir -p /bin /dev /proc /host /scratch /guest
/busybox --install -s /bin
mount -t devtmpfs dev /dev
mount -t proc proc /proc
while read -r module options; do
    insmod "/modules/$module" $options
done < /modules/order

mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 root /host
mount -t tmpfs scratch /scratch
mkdir /scratch/upper /scratch/work
mount -t overlay -o lowerdir=/host,upperdir=/scratch/upper,workdir=/scratch/work guest /guest

mount -t proc proc /guest/proc
mount -t sysfs sys /guest/sys
mount -t configfs config /guest/sys/kernel/config
mount -t tmpfs -o mode=755 run /guest/run
mkdir /dev/shm /dev/pts
mount -t tmpfs shm /dev/shm
mount -t devpts pts /dev/pts
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
mount -o rbind /dev /guest/dev
ip link set lo up

# The command comes in hex, so that no path has to survive the kernel's command-line parser.
export HOME=/root
exec switch_root /guest "$(echo "$testbed_python" | xxd -r -p)" -I -S \
    "$(echo "$testbed_server" | xxd -r -p)"
