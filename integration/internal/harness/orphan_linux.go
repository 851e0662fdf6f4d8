package harness

import "syscall"

// childAttributes has the kernel kill a child whose test dies without cleaning up.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
