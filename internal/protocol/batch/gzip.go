package batch

import (
	"bytes"

	"github.com/klauspost/compress/gzip"
)

type gzipDecoder struct {
	input  bytes.Reader
	stream gzip.Reader
	window window
}

func (d *gzipDecoder) open(compressed []byte) error {
	d.input.Reset(compressed)
	return d.stream.Reset(&d.input)
}

func (d *gzipDecoder) next(int64) ([]byte, error) { return d.window.fill(&d.stream) }

func (d *gzipDecoder) close() {
	d.input.Reset(nil)
	d.window.err = nil
}

func gzipEffort(level int) int {
	const zlibDefault = 6
	if level <= 0 {
		return zlibDefault
	}
	return min(level, gzip.BestCompression)
}

func newGzipEncoder(effort int) (encoder, error) { return gzip.NewWriterLevel(nil, effort) }
