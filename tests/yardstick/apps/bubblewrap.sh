# packages: bubblewrap iproute2
# Builds a sandbox with every namespace as an ordinary user.
as nobody bwrap --unshare-all --uid 0 --hostname inner --die-with-parent --new-session --ro-bind /usr /usr \
	--symlink usr/bin /bin --symlink usr/lib /lib --symlink usr/lib64 /lib64 --dev /dev --tmpfs /tmp \
	sh -ec 'echo "$$ $(id -u) $(uname -n)" $(ls /); ip -br address; touch /tmp/file; touch /usr/file 2>&1 || true' >log
grep -x '2 0 inner bin dev lib lib64 tmp usr' log
grep '^lo .*127.0.0.1' log
grep Read-only log
