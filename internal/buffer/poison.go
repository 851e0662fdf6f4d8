//go:build !race

package buffer

const useArena = true

func poison([]byte) {}
