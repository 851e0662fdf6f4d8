// Package raftlog sends Raft's log lines to zap.
//
// Raft reports routine events, every election among them, as warnings, and
// trouble that it retries as errors. So its errors become warnings, unless they
// only say that a peer is away, and all else is shown only at debug level.
package raftlog

import (
	"fmt"

	"github.com/hashicorp/go-hclog"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// routine has the errors that a peer causes by being down or behind, some many times a second.
var routine = map[string]bool{
	"failed to heartbeat to":                    true,
	"failed to appendEntries to":                true,
	"failed to make requestVote RPC":            true,
	"failed to accept connection":               true,
	"failed to decode incoming command":         true,
	"failed to flush response":                  true,
	"failed to get log":                         true,
	"peer has newer term, stopping replication": true,
}

// New returns a logger for Raft that writes to log.
func New(log *zap.Logger) hclog.Logger {
	return logger{Logger: hclog.NewNullLogger(), log: log.Named("raft")}
}

// logger leaves the methods that Raft does not call to a null logger.
type logger struct {
	hclog.Logger
	log *zap.Logger
}

func (l logger) Trace(message string, args ...any) { l.write(zap.DebugLevel, message, args) }
func (l logger) Debug(message string, args ...any) { l.write(zap.DebugLevel, message, args) }
func (l logger) Info(message string, args ...any)  { l.write(zap.DebugLevel, message, args) }
func (l logger) Warn(message string, args ...any)  { l.write(zap.DebugLevel, message, args) }

func (l logger) Error(message string, args ...any) {
	if routine[message] {
		l.write(zap.DebugLevel, message, args)
	} else {
		l.write(zap.WarnLevel, message, args)
	}
}

func (l logger) With(args ...any) hclog.Logger {
	return logger{Logger: l.Logger, log: l.log.With(fields(args)...)}
}

func (l logger) write(level zapcore.Level, message string, args []any) {
	if entry := l.log.Check(level, message); entry != nil {
		entry.Write(fields(args)...)
	}
}

// fields converts alternating keys and values.
func fields(args []any) []zap.Field {
	converted := make([]zap.Field, 0, len(args)/2)
	for ; len(args) >= 2; args = args[2:] {
		key := fmt.Sprint(args[0])
		if format, ok := args[1].(hclog.Format); ok && len(format) > 0 {
			converted = append(converted, zap.String(key, fmt.Sprintf(fmt.Sprint(format[0]), format[1:]...)))
		} else {
			converted = append(converted, zap.Any(key, args[1]))
		}
	}
	return converted
}
