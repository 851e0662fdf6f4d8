package kafkacompat

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/quiremq/quire/internal/groupcoord"
)

// kmsg encodes a string of any length, and the Java client fails on a reply with too long a one.
func TestGroupMessagesThatQuoteTheLongestStringFitInOne(t *testing.T) {
	longest := strings.Repeat("(", math.MaxInt16)
	_, badPattern := groupError(fmt.Errorf("%w: %s", groupcoord.ErrInvalidPattern, longest))
	for name, message := range map[string]*string{
		"invalid pattern": badPattern,
		"missing group":   notFoundMessage(groupcoord.ErrGroupNotFound, longest, "classic"),
		"other protocol":  notFoundMessage(groupcoord.ErrOtherProtocol, longest, "classic"),
	} {
		if len(*message) > math.MaxInt16 {
			t.Errorf("%s: the message has %d bytes", name, len(*message))
		}
	}
}
