#!/bin/sh
# furnish.sh SCRATCH RUNTIME [SHIM]: sets up the tests' own namespaces. KEEP lists folders of /run that stay visible.
set -eu
scratch=$1 runtime=$2 shim=$3
[ "$scratch" = "$REDOUBT_ENGINES_SCRATCH" ]

mount -n --make-rprivate /
mount -n -t proc proc /proc
mount -n -t tmpfs -o mode=1777 scratch "$scratch"
for folder in /etc /usr/local/bin; do
	mkdir -p "$scratch/upper$folder" "$scratch/work$folder"
	mount -n -t overlay -o "lowerdir=$folder,upperdir=$scratch/upper$folder,workdir=$scratch/work$folder" overlay "$folder"
done
install "$runtime" /usr/local/bin/redoubt
[ -z "$shim" ] || install "$shim" /usr/local/bin/containerd-shim-runsc-v1
for folder in /run /var/lib /var/cache; do
	mkdir -p "$scratch$folder"
	for kept in ${KEEP:-}; do
		case $kept in "$folder"/*) [ -d "$kept" ] && mkdir "$scratch$kept" && mount -n --bind "$kept" "$scratch$kept" ;; esac
	done
	mount -n --rbind "$scratch$folder" "$folder"
done
# Shared as on a host, but with nothing outside.
mount -n --make-rshared /

rm -rf /etc/docker /etc/containerd /etc/cni /etc/containers/containers.conf* /etc/containers/libpod.conf /etc/containers/storage.conf /etc/resolv.conf /etc/hosts
mkdir -p /etc/docker /etc/containerd /etc/cni/net.d /etc/containers/containers.conf.d
cp ../../deploy/podman.conf /etc/containers/containers.conf.d/redoubt.conf
cp testdata/pods.conflist /etc/cni/net.d
echo "ordinary:x:54321:54321::/:/bin/sh" >>/etc/passwd

# The host's uplink leads nowhere. It names itself as the name server, where none listens.
ip -batch - <<END
link set lo up
link add uplink up type veth peer name nowhere
link set nowhere up
address add 192.0.2.1/24 dev uplink
route add default via 192.0.2.254
END
echo 'nameserver 192.0.2.1' >/etc/resolv.conf
echo "127.0.0.1 localhost $(hostname)" >/etc/hosts

mkdir "$scratch/image"
cd "$scratch/image"
mkdir -p bin etc www root
mkdir -m 1777 tmp
gcc -static -O -Wall -o bin/probe "$OLDPWD/testdata/probe.c"
cp "$(command -v busybox)" bin/busybox
chroot . /bin/busybox --install -s /bin
printf 'root:x:0:0::/root:/bin/sh\nguest:x:1000:1000::/tmp:/bin/sh\n' >etc/passwd
printf 'root:x:0:\nguest:x:1000:\n' >etc/group
echo served >www/index.html
