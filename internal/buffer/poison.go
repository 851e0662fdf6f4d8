//go:build !race

package buffer

func poison([]byte) {}
