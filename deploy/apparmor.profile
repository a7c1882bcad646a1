# Ubuntu 23.10 and later let an ordinary user's program use a user namespace only if
# a profile says so. This one says so, and restricts nothing. It needs AppArmor 4.
#
# The .deb sets it up. Otherwise copy it to /etc/apparmor.d/redoubt, and run
# `apparmor_parser --replace` on the copy. Name no path that an ordinary user can write.

abi <abi/4.0>,
include <tunables/global>

profile redoubt /usr/{,local/}bin/redoubt flags=(unconfined) {
  userns,

  include if exists <local/redoubt>
}
