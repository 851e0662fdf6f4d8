package protocol

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/protocol/internal/layout"
)

// A request's frame starts with
//
//	key int16, version int16, correlation id int32,
//	client id (an int16 length even in flexible versions; -1 is null),
//	tagged fields (in flexible versions)
const (
	atVersion       = 2
	atCorrelationID = 4
	atClientID      = 8
	minHeaderSize   = 10
)

// maxDecodedBytes limits the structs that a frame decodes into: in proportion to
// the bytes sent, and in all. A request that names 100,000 topics fits in both.
func maxDecodedBytes(frameSize int) int { return min(64<<10+16*frameSize, 32<<20) }

var errClientID = errors.New("the client id overruns the frame")

// replyHeader is what a reply takes from its request.
type replyHeader struct {
	correlationID int32
	version       int16
	tagged        bool
	// bare is for a SASL token, which has no header at all.
	bare bool
}

type request struct {
	body     kmsg.Request
	clientID []byte
	reply    replyHeader
	// aliasesFrame is set if body points into the frame.
	aliasesFrame bool
}

func keyAndVersion(frame []byte) (key, version int16) {
	return int16(binary.BigEndian.Uint16(frame)), int16(binary.BigEndian.Uint16(frame[atVersion:]))
}

func correlationID(frame []byte) int32 {
	return int32(binary.BigEndian.Uint32(frame[atCorrelationID:]))
}

// decode takes a frame of minHeaderSize or more, in a version that r serves. It may wait for memory.
func (c *conn) decode(r *route, frame []byte) (request, error) {
	_, version := keyAndVersion(frame)
	req := request{body: kmsg.RequestForKey(r.key)}
	req.body.SetVersion(version)
	req.reply = replyHeader{
		correlationID: correlationID(frame),
		version:       version,
		// A client must be able to read this reply before it knows any version.
		tagged: req.body.IsFlexible() && !r.isAPIVersions(),
	}

	rest := frame[minHeaderSize:]
	length := max(0, int(int16(binary.BigEndian.Uint16(frame[atClientID:]))))
	if length > len(rest) {
		return request{}, errClientID
	}
	req.clientID, rest = rest[:length], rest[length:]

	var err error
	if req.body.IsFlexible() {
		if rest, err = layout.SkipTags(rest); err != nil {
			return request{}, fmt.Errorf("header: %w", err)
		}
	}
	most := maxDecodedBytes(len(frame))
	if c.login != nil {
		most = maxLoginDecodedBytes
	}
	cost, err := r.layouts.Check(version, rest, most)
	if err != nil {
		return request{}, err
	}
	req.aliasesFrame = cost.Aliases
	bytes, err := c.server.workBytes(r, len(frame), cost)
	if err != nil {
		return request{}, err
	}
	return req, c.readBody(req.body, rest, bytes)
}

// readBody waits for the memory of a request, decodes it, and waits for that of its reply.
func (c *conn) readBody(body kmsg.Request, encoded []byte, workBytes int) error {
	if c.login != nil {
		return body.ReadFrom(encoded)
	}
	if err := c.account.awaitWork(c.present, workBytes); err != nil {
		return err
	}
	if err := body.ReadFrom(encoded); err != nil {
		return err
	}
	if more := c.server.config.Prepare(&c.call, body); more > 0 {
		return c.account.awaitWork(c.present, workBytes+more)
	}
	return nil
}

// refuseVersion answers an ApiVersions request that is too new, in the layout
// of version 0. The client then asks again on the same connection.
func (r *route) refuseVersion(frame []byte) (replyHeader, Reply) {
	body := kmsg.NewPtrApiVersionsResponse()
	body.ErrorCode = kerr.UnsupportedVersion.Code
	body.ApiKeys = []kmsg.ApiVersionsResponseApiKey{r.versions()}
	return replyHeader{correlationID: correlationID(frame)}, Reply{Body: body}
}
