package buffer

import "golang.org/x/sys/unix"

// preferHugePages is advice, which the system is free to ignore.
func preferHugePages(b []byte) { _ = unix.Madvise(b, unix.MADV_HUGEPAGE) }
