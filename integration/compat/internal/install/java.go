package install

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/quiremq/quire/integration/internal/harness"
)

// briefJVM suits a program that runs too briefly to gain from the optimising compiler.
var briefJVM = []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xshare:auto"}

// Classpath lists directories of classes, and patterns such as "dir/*" for jars.
type Classpath []string

func (c Classpath) String() string { return strings.Join(c, string(os.PathListSeparator)) }

// Java returns a command that runs java with args: options, a class and its arguments.
func (c Classpath) Java(tb testing.TB, args ...string) *exec.Cmd {
	tb.Helper()
	return exec.Command(harness.RequireTool(tb, "java"), slices.Concat(briefJVM, []string{"-cp", c.String()}, args)...)
}

// Compile compiles Java source files, and returns c with their classes added.
func (c Classpath) Compile(tb testing.TB, name string, sources ...string) Classpath {
	tb.Helper()
	inputs := slices.Clone(c)
	for _, source := range sources {
		inputs = append(inputs, read(tb, source))
	}
	return append(slices.Clip(c), cached(tb, name, inputs, func(dir string) {
		options := []string{"-J" + briefJVM[0], "-J" + briefJVM[1], "--release", "17", "-proc:none", "-cp", c.String(), "-d", dir}
		run(tb, harness.RequireTool(tb, "javac"), append(options, sources...)...)
	}))
}

// Maven installs artifacts, each given as GROUP:ARTIFACT:VERSION, with what they need to run.
func Maven(tb testing.TB, name string, artifacts ...string) Classpath {
	tb.Helper()
	return Classpath{filepath.Join(cached(tb, name, artifacts, func(dir string) {
		pom := filepath.Join(dir, "pom.xml")
		check(tb, os.WriteFile(pom, pomOf(tb, artifacts), 0o600))
		run(tb, harness.RequireTool(tb, "mvn"), "--batch-mode", "--quiet", "--file", pom,
			"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies",
			"-DincludeScope=runtime", "-DoutputDirectory="+dir)
	}), "*")}
}

func pomOf(tb testing.TB, artifacts []string) []byte {
	tb.Helper()
	const coordinates = "<groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version>"
	pom := fmt.Appendf(nil, "<project><modelVersion>4.0.0</modelVersion>"+coordinates+"<dependencies>\n", "io.github.quiremq", "compat", "1")
	for _, artifact := range artifacts {
		parts := strings.Split(artifact, ":")
		if len(parts) != 3 {
			tb.Fatalf("%q is not GROUP:ARTIFACT:VERSION", artifact)
		}
		pom = fmt.Appendf(pom, "<dependency>"+coordinates+"</dependency>\n", parts[0], parts[1], parts[2])
	}
	return append(pom, "</dependencies></project>\n"...)
}

// Kafka installs the jars that integration/peers/kafka runs: the broker, the
// tools, the Java client and a logger.
func Kafka(tb testing.TB) Classpath {
	tb.Helper()
	harness.RequireTool(tb, "java")
	return Classpath{strings.TrimSpace(run(tb, peerScript(tb), "classpath"))}
}

// KafkaTool returns a command that runs one of Kafka's tools, such as "topics".
func KafkaTool(tb testing.TB, tool string, args ...string) *exec.Cmd {
	tb.Helper()
	harness.RequireTool(tb, "java")
	cmd := exec.Command(peerScript(tb), append([]string{tool}, args...)...)
	cmd.Env = append(os.Environ(), "KAFKA_OPTS="+strings.Join(briefJVM, " "))
	return cmd
}

func peerScript(tb testing.TB) string {
	tb.Helper()
	return filepath.Join(harness.Root(tb), "integration", "peers", "kafka")
}
