#!/bin/sh
# Makes a Debian package of an installation:
#   deb.sh STAGED_ROOT VERSION FOLDER_FOR_THE_PACKAGE CAPSTONE_PACKAGE [ARCHITECTURE SYSROOT]
set -eu
umask 022

root=$(realpath "$1")
architecture=${5-$(dpkg --print-architecture)}
sysroot=${6-}
triplet=$(dpkg-architecture --host-arch "$architecture" --query DEB_HOST_GNU_TYPE 2>/dev/null)
"${sysroot:+$triplet-}strip" --remove-section=.comment "$root/usr/bin/stakeout"
gzip -9n "$root/usr/share/man/man1/stakeout.1"

# dpkg-shlibdeps runs only in what looks like a source package.
mkdir -p "$root/DEBIAN" "$root/../debian"
: >"$root/../debian/control"
depends=$(cd "$root/.." && DEB_HOST_ARCH=$architecture dpkg-shlibdeps ${sysroot:+"-S$sysroot"} -O "$root/usr/bin/stakeout")

# It cannot see Capstone, which is loaded on demand. Other processors need that only for recordings from aarch64.
recommends=$4
if [ "$architecture" = arm64 ]; then
    depends=$depends${4:+, $4}
    recommends=
fi

cat - "$(dirname "$0")/control" >"$root/DEBIAN/control" <<END
Version: $2
Architecture: $architecture
Installed-Size: $(du -sk "$root/usr" | cut -f 1)
Depends: ${depends#shlibs:Depends=}
END
[ -z "$recommends" ] || echo "Recommends: $recommends" >>"$root/DEBIAN/control"
chmod -R u=rwX,go=rX "$root"
dpkg-deb --root-owner-group --build "$root" "$3"
