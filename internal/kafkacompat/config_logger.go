package kafkacompat

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/quiremq/quire/internal/settings"
)

// rootLogger is a node's only logger. As in Kafka, a change of its level lasts until the node stops.
const rootLogger = "root"

var logLevels = map[string]zapcore.Level{
	"TRACE": zap.DebugLevel, "DEBUG": zap.DebugLevel, "INFO": zap.InfoLevel,
	"WARN": zap.WarnLevel, "ERROR": zap.ErrorLevel, "FATAL": zap.FatalLevel,
}

func (b *Broker) describeLogger() []settings.Entry {
	return []settings.Entry{{
		Name: rootLogger, Value: new(b.logLevel.Level().CapitalString()),
		Source: settings.Source(kmsg.ConfigSourceDynamicBrokerLoggerConfig),
	}}
}

func (b *Broker) alterLogger(changes []configChange, validateOnly bool) *rejection {
	for _, change := range changes {
		switch {
		case change.Op > kmsg.IncrementalAlterConfigOpDelete:
			return reject(kerr.InvalidRequest, "A logger's level is not a list, so it can only be set.")
		case change.Name != rootLogger:
			return reject(kerr.InvalidConfig, "There is no logger %q: the only one is %s.", change.Name, rootLogger)
		case change.Op == kmsg.IncrementalAlterConfigOpDelete:
			return reject(kerr.InvalidRequest, "The level of the %s logger can be set, but not deleted.", rootLogger)
		}
		if _, known := logLevels[*change.Value]; !known {
			return reject(kerr.InvalidConfig, "There is no level %q: choose TRACE, DEBUG, INFO, WARN, ERROR or FATAL.", *change.Value)
		}
	}
	if len(changes) > 0 && !validateOnly {
		b.log.Info("changing the log level", zap.String("to", *changes[0].Value))
		b.logLevel.SetLevel(logLevels[*changes[0].Value])
	}
	return nil
}
