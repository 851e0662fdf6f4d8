package batch

// Peek returns a view of bytes that have not passed Admit, if they start with a
// header. Only the header's fields may be read, and nothing vouches for them.
func Peek(raw []byte) (Batch, bool) {
	if len(raw) < headerSize || raw[atMagic] != currentMagic {
		return nil, false
	}
	return Batch(raw[:headerSize]), true
}
