package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/quiremq/quire/internal/admin/adminpb"
)

// position is a place in a partition, as a user writes it.
type position struct{ message *adminpb.Position }

// UnmarshalText parses earliest, latest, an offset, a time, or a duration followed by "-ago".
func (p *position) UnmarshalText(raw []byte) error {
	text := string(raw)
	p.message = &adminpb.Position{}
	offset, notOffset := strconv.ParseUint(text, 10, 63)
	switch at, isTime := parseTime(text); {
	case text == "earliest":
		p.message.At = &adminpb.Position_Earliest{Earliest: true}
	case text == "latest":
		p.message.At = &adminpb.Position_Latest{Latest: true}
	case notOffset == nil:
		p.message.At = &adminpb.Position_Offset{Offset: int64(offset)}
	case isTime:
		p.message.At = &adminpb.Position_TimeMs{TimeMs: at.UnixMilli()}
	default:
		return fmt.Errorf("%q is not a position: write earliest, latest, an offset, a time such as 2027-01-31T09:00:00Z, or 90m-ago", text)
	}
	return nil
}

func parseTime(text string) (time.Time, bool) {
	if span, ok := strings.CutSuffix(text, "-ago"); ok {
		back, err := parseDuration(span)
		return time.Now().Add(-back), err == nil && back >= 0
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateTime, time.DateOnly} {
		if at, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return at, true
		}
	}
	return time.Time{}, false
}
