package install

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/quiremq/quire/integration/internal/harness"
)

// Pip installs a requirements file, which must pin indirect dependencies too,
// in a virtual environment. It returns the path of that environment's Python.
func Pip(tb testing.TB, name, requirements string) string {
	tb.Helper()
	system := harness.RequireTool(tb, "python3")
	python := filepath.Join("bin", "python")
	inputs := []string{read(tb, requirements), run(tb, system, "-c", "import sys; print(sys.executable, sys.version)")}
	return filepath.Join(cached(tb, name, inputs, func(dir string) {
		run(tb, system, "-m", "venv", dir)
		run(tb, filepath.Join(dir, python), "-m", "pip", "install", "--quiet", "--no-deps", "--requirement", requirements)
	}), python)
}

// Npm installs what the package-lock.json in project pins. It returns the
// node_modules directory, for NODE_PATH.
func Npm(tb testing.TB, name, project string) string {
	tb.Helper()
	files := []string{"package.json", "package-lock.json"}
	var contents []string
	for _, file := range files {
		contents = append(contents, read(tb, filepath.Join(project, file)))
	}
	return filepath.Join(cached(tb, name, contents, func(dir string) {
		for i, file := range files {
			check(tb, os.WriteFile(filepath.Join(dir, file), []byte(contents[i]), 0o600))
		}
		run(tb, harness.RequireTool(tb, "npm"), "ci", "--prefix", dir, "--ignore-scripts", "--no-audit", "--no-fund")
	}), "node_modules")
}
