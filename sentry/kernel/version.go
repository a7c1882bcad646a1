package kernel

// What uname and /proc say of the kernel. Programs choose their syscalls by the
// release, so it names the Linux whose behaviour this kernel follows.
const (
	Release = "6.6.0-redoubt"
	Version = "#1 SMP Redoubt"
)
