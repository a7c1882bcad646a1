# packages: dpkg-dev
# Builds two packages, and installs one and what it depends on from a folder.
for name in greeter greeting; do
	mkdir -p $name/DEBIAN $name/usr/bin
	printf 'Package: %s\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: a test\n' $name >$name/DEBIAN/control
	printf '#!/bin/sh\necho %s\n' $name >$name/usr/bin/$name
	chmod +x $name/usr/bin/$name
done
echo 'Depends: greeting' >>greeter/DEBIAN/control
printf '#!/bin/sh\nuseradd --system greeter\n' >greeter/DEBIAN/postinst
chmod +x greeter/DEBIAN/postinst
mkdir -m 755 /srv/repo
dpkg-deb --build greeter /srv/repo
dpkg-deb --build greeting /srv/repo
(cd /srv/repo && dpkg-scanpackages . >Packages)
echo 'deb [trusted=yes] file:/srv/repo ./' >/etc/apt/sources.list
apt-get update
apt-get install -y greeter
[ "$(greeter) $(greeting)" = "greeter greeting" ]
id greeter
apt-get remove -y greeting
[ ! -e /usr/bin/greeter ]
