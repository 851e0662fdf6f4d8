package upgrade

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/pluginpb"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/internal/version"
)

const (
	nextRelease  = "v99.0.0"
	nextLevel    = version.Level + 1
	commandProto = "internal/metapb/command.proto"
)

// edits are changed files of the repository, by path. They never reach its disk.
type edits struct {
	t     *testing.T
	root  string
	files map[string]string
}

// buildNext builds what a later release could be: it has a level, a command and a version of the cluster protocol more.
func buildNext(t *testing.T) (binary string) {
	e := edits{t, harness.Root(t), map[string]string{}}
	e.replace("internal/version/level.go", fmt.Sprint("const Level = ", version.Level), fmt.Sprint("const Level = ", nextLevel))
	e.replace("internal/rpc/handshake.go", "newestVersion = ", "newestVersion = 1 + ")
	e.replace(commandProto, "message Command {\n  oneof kind {", fmt.Sprintf("message Rehearse {}\nmessage Command {\n  oneof kind {\nRehearse rehearse = %d;", 100*nextLevel))
	e.generate(commandProto)
	e.replace("internal/raftmeta/state.go", "case *metapb.Command_InitCluster:", "case *metapb.Command_Rehearse:\ncase *metapb.Command_InitCluster:")
	feature, err := os.ReadFile("testdata/rehearsal.go")
	check(t, err)
	e.files["internal/node/rehearsal.go"] = string(feature)
	e.replace("internal/node/wiring.go", "n.mountAdmin(p)", "n.mountAdmin(p)\nn.rehearse(p)")
	// So that the way back meets its snapshots too.
	e.replace("internal/raftmeta/store.go", "config.NoLegacyTelemetry", "config.SnapshotInterval, config.SnapshotThreshold = time.Second, 1\nconfig.NoLegacyTelemetry")

	binary = filepath.Join(t.TempDir(), "quire")
	e.goCommand(nil, "build", "-buildvcs=false", "-overlay", e.overlay(), "-o", binary,
		"-ldflags=-w -X github.com/quiremq/quire/internal/version.release="+nextRelease, "./cmd/quire")
	return binary
}

func (e edits) replace(path, old, replacement string) {
	content, err := os.ReadFile(filepath.Join(e.root, path))
	check(e.t, err)
	if strings.Count(string(content), old) != 1 {
		e.t.Fatalf("%s no longer has %q exactly once", path, old)
	}
	e.files[path] = strings.Replace(string(content), old, replacement, 1)
}

// generate does for one edited file what make generate would.
func (e edits) generate(path string) {
	compiler := protocompile.Compiler{Resolver: protocompile.CompositeResolver{
		&protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(e.files)},
		&protocompile.SourceResolver{ImportPaths: []string{e.root}},
	}}
	compiled, err := compiler.Compile(e.t.Context(), path)
	check(e.t, err)
	request, added := &pluginpb.CodeGeneratorRequest{FileToGenerate: []string{path}, Parameter: new("paths=source_relative")}, map[string]bool{}
	var add func(protoreflect.FileDescriptor)
	add = func(file protoreflect.FileDescriptor) {
		for i := range file.Imports().Len() {
			add(file.Imports().Get(i).FileDescriptor)
		}
		if !added[file.Path()] {
			added[file.Path()], request.ProtoFile = true, append(request.ProtoFile, protodesc.ToFileDescriptorProto(file))
		}
	}
	add(compiled[0])
	encoded, err := proto.Marshal(request)
	check(e.t, err)
	var response pluginpb.CodeGeneratorResponse
	check(e.t, proto.Unmarshal(e.goCommand(encoded, "tool", "protoc-gen-go"), &response))
	if response.Error != nil {
		e.t.Fatal(response.GetError())
	}
	for _, file := range response.File {
		e.files[file.GetName()] = file.GetContent()
	}
}

// overlay returns the file that has the compiler see the edits.
func (e edits) overlay() string {
	replacements := map[string]string{}
	for path, content := range e.files {
		replacements[filepath.Join(e.root, path)] = harness.TempFile(e.t, content)
	}
	encoded, err := json.Marshal(map[string]map[string]string{"Replace": replacements})
	check(e.t, err)
	return harness.TempFile(e.t, string(encoded))
}

func (e edits) goCommand(input []byte, args ...string) []byte {
	var complaints bytes.Buffer
	cmd := exec.CommandContext(e.t.Context(), "go", args...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = e.root, bytes.NewReader(input), &complaints
	output, err := cmd.Output()
	if err != nil {
		e.t.Fatalf("go %s: %v\n%s", args[0], err, &complaints)
	}
	return output
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
