package install

import (
	"debug/buildinfo"
	"debug/elf"
	"debug/macho"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/quiremq/quire/integration/internal/harness"
)

func (r release) testArchive(t *testing.T, platform string) {
	name, dir := "quire_"+number+"_"+strings.ReplaceAll(platform, "/", "_"), t.TempDir()
	host(t, dir, "tar", "-xzf", filepath.Join(r.dist, name+".tar.gz"))
	dir = filepath.Join(dir, name)
	want := []string{"quire", "LICENSE", "README.md", "THIRD-PARTY-NOTICES", "completions/quire.bash", "completions/quire.fish", "completions/_quire"}
	system, arch, _ := strings.Cut(platform, "/")
	if system == "linux" {
		want = append(want, "systemd/quire.service", "systemd/quire.yaml")
	}
	expectFiles(t, dir, want)
	checkExecutable(t, filepath.Join(dir, "quire"), platform)
	checkNotices(t, filepath.Join(dir, "quire"), filepath.Join(dir, "THIRD-PARTY-NOTICES"))
	if system != "linux" {
		return
	}

	t.Run("runs", func(t *testing.T) {
		m := newMachine(t, r.dist)
		m.run("nobody", "tar -xzf /mnt/"+name+".tar.gz; mkdir bin")
		if platform == native {
			m.run("nobody", "install "+name+"/quire bin/")
		} else {
			emulator := harness.RequireTool(t, "qemu-"+map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[arch]+"-static")
			m.run("nobody", `printf '#!/bin/sh\nexec %s ~/%s/quire "$@"\n' `+emulator+" "+name+" >bin/quire; chmod +x bin/quire")
		}
		r.expectVersion(m, tag, platform)
		m.run("nobody", "quire completion zsh | cmp - "+name+"/completions/_quire")
		m.runExample(r.example)
	})
}

func expectFiles(t *testing.T, dir string, want []string) {
	t.Helper()
	got := strings.Fields(host(t, dir, "find", ".", "-type", "f", "-size", "+0", "-printf", "%P\n"))
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("the files are %v, want %v", got, want)
	}
}

func checkExecutable(t *testing.T, path, platform string) {
	t.Helper()
	if system, arch, _ := strings.Cut(platform, "/"); system == "linux" {
		f, err := elf.Open(path)
		must(t, err)
		defer f.Close()
		dynamic := slices.ContainsFunc(f.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
		if f.Type != elf.ET_EXEC || dynamic || f.Machine != map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[arch] {
			t.Errorf("got a %s for %s (dynamic: %t), want a static executable for %s", f.Type, f.Machine, dynamic, arch)
		}
	} else {
		f, err := macho.Open(path)
		must(t, err)
		defer f.Close()
		if f.Type != macho.TypeExec || f.Cpu != map[string]macho.Cpu{"amd64": macho.CpuAmd64, "arm64": macho.CpuArm64}[arch] {
			t.Errorf("got a %s for %s, want an executable for %s", f.Type, f.Cpu, arch)
		}
		const codeSignature = 0x1d
		if arch == "arm64" && !slices.ContainsFunc(f.Loads, func(l macho.Load) bool { return f.ByteOrder.Uint32(l.Raw()) == codeSignature }) {
			t.Error("the executable has no signature, without which macOS runs nothing on arm64")
		}
	}
	if mode := host(t, "", "stat", "--format=%a", path); mode != "755" {
		t.Errorf("the executable has mode %s", mode)
	}
}

func checkNotices(t *testing.T, binary, notices string) {
	t.Helper()
	text, err := os.ReadFile(notices)
	must(t, err)
	info, err := buildinfo.ReadFile(binary)
	must(t, err)
	want := []string{"\nGo: LICENSE\n", "Mozilla Public License"}
	for _, module := range info.Deps {
		want = append(want, "\n"+module.Path+"@"+module.Version+": ")
	}
	for _, part := range want {
		if !strings.Contains(string(text), part) {
			t.Errorf("the notices lack %q", part)
		}
	}
}
