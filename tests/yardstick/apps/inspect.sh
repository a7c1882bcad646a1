# packages: procps lsof iproute2 psmisc netcat-openbsd
# Looks at a listening process with the tools that read /proc and /sys.
nc -l 127.0.0.1 4242 >held &
eventually sh -c 'ss -ltnp | grep "127.0.0.1:4242.*pid=$0,"' $!
ps -o stat=,args= -p $! | grep -E '^S +nc -l'
top -b -n 2 -d 0.1 | grep -E "^ *$! root .* nc"
lsof -nP -p $! >open
grep 'TCP 127.0.0.1:4242 (LISTEN)' open
grep "$PWD/held" open
fuser held | grep -w $!
pmap -x $! | grep libc.so
free | awk '/^Mem:/ && $2 > $3 && $3 > 0 && $7 > 0' | grep Mem
vmstat 1 2
uptime
df /dev/shm | grep ' 65536 '
lscpu -p=cpu | grep -vc '#' | grep -x "$(nproc)"
findmnt /dev/shm | grep tmpfs
lsns | grep -w pid
ipcmk -M 4321
ipcs -m | grep 4321
