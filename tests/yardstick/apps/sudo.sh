# packages: sudo
# Gains root with a password and on a terminal, and is refused what the rules leave out.
useradd guest
echo guest:dummy | chpasswd
echo 'guest ALL=(root) /usr/bin/id' >/etc/sudoers.d/guest
[ "$(echo dummy | as guest sudo -S id -u)" = 0 ]
refused as guest sudo -n cat /etc/shadow
echo 'guest ALL=(root) NOPASSWD: /usr/bin/tty' >>/etc/sudoers.d/guest
as guest script -qec 'sudo tty' /dev/null | grep /dev/pts/
