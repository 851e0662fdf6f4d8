package main

const (
	completions = "cmd/quire/completions/"
	unitFile    = "deploy/systemd/quire.service"
	configFile  = "deploy/systemd/quire.yaml"
)

// archive returns a .tar.gz that unpacks into the directory top.
func archive(b *build, top string) ([]byte, error) {
	sources := map[string]string{
		"LICENSE":                "LICENSE",
		"README.md":              "README.md",
		"completions/quire.bash": completions + "quire.bash",
		"completions/quire.fish": completions + "quire.fish",
		"completions/_quire":     completions + "quire.zsh",
	}
	if b.os == "linux" {
		sources["systemd/quire.service"], sources["systemd/quire.yaml"] = unitFile, configFile
	}
	files := tree{"quire": {executable, b.binary}, noticesName: {plain, b.notices}}
	if err := files.copyIn(plain, sources); err != nil {
		return nil, err
	}
	return files.pack(top, b.time)
}
