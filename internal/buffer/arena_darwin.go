package buffer

// preferHugePages has nothing to ask for here.
func preferHugePages([]byte) {}
