package config

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"
)

const (
	advertiseFileWait = time.Minute
	advertiseFilePoll = 20 * time.Millisecond
)

// awaitAdvertised replaces KafkaAdvertise with what KafkaAdvertiseFile holds. A
// container learns a randomly mapped port only after it has started.
func (c *Config) awaitAdvertised() error {
	path := c.KafkaAdvertiseFile
	if path == "" {
		return nil
	}
	var addresses []string
	for deadline := time.Now().Add(advertiseFileWait); ; time.Sleep(advertiseFilePoll) {
		content, err := configFile(path).read()
		// A file that is being copied in may have neither its mode nor its contents yet.
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			return fmt.Errorf("cannot read --kafka-advertise-file: %w", err)
		}
		if addresses = strings.Fields(string(content)); len(addresses) > 0 {
			break
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("--kafka-advertise-file %s is missing, empty or unreadable after %v: write [NAME://]HOST:PORT to it", path, advertiseFileWait)
		}
	}
	c.KafkaAdvertise = make([]Listener, len(addresses))
	for i, address := range addresses {
		if err := c.KafkaAdvertise[i].UnmarshalText([]byte(address)); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}
