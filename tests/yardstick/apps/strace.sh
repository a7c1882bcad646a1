# packages: strace
# Follows children, with and without a seccomp filter, and injects a fault.
for mode in -f '-f --seccomp-bpf'; do
	strace $mode -e trace=execve,write -o log sh -c '/bin/echo traced | cat'
	grep 'execve("/bin/echo"' log
	grep 'write(1, "traced\\n", 7' log
	grep SIGCHLD log
done
strace -e inject=mkdir:error=ENOSPC mkdir folder 2>&1 | grep 'No space left'
[ ! -e folder ]
strace -c -o counts dd if=/dev/zero of=/dev/null count=1000 status=none
[ "$(awk '$NF == "write" { print $4 }' counts)" = 1000 ]
