# packages: openssh-server openssh-client
# Logs in with and without a terminal, and copies a file. The server's own seccomp filter is on.
useradd -m -p '*' guest
ssh-keygen -q -t ed25519 -N '' -f key
install -d -o guest /home/guest/.ssh /run/sshd
chown root /run/sshd
install -o guest key.pub /home/guest/.ssh/authorized_keys
/usr/sbin/sshd -E "$PWD/log"
options='-i key -o StrictHostKeyChecking=no'
eventually ssh $options guest@127.0.0.1 true
[ "$(ssh $options guest@127.0.0.1 id -un)" = guest ]
ssh $options -tt guest@127.0.0.1 'stat -c %U "$(tty)"' | grep guest
head -c 5M /dev/urandom >file
scp $options file guest@127.0.0.1:
cmp file /home/guest/file
