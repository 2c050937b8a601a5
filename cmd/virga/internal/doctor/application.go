package doctor

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/props"
)

// An application is one program's files.
type application struct {
	name    string
	origin  string // a file or folder to name where no key is at fault
	options configcenter.Options
	// served means that the files are in a config repository.
	served bool
	// shared holds the files that it has in common with other applications.
	shared map[string]bool

	profiles   map[string]bool // those that its files mention
	referenced map[string]bool // the canonical keys that its placeholders name
	routes     bool            // its files have a gateway's keys
}

var (
	profileName     = regexp.MustCompile(`[^()&|!,\s]+`)
	placeholderName = regexp.MustCompile(`\$\{([^:{}$]+)`)
)

func newApplication(name string, options configcenter.Options, files []string) *application {
	app := &application{
		name: name, origin: options.Dir, options: options,
		shared: map[string]bool{}, profiles: map[string]bool{}, referenced: map[string]bool{},
	}
	for _, file := range slices.Backward(files) {
		app.origin = file
		for _, doc := range parse(file) {
			for _, p := range doc.Properties {
				app.scan(p)
			}
		}
	}
	return app
}

// parse ignores errors, which loading the configuration reports later.
func parse(path string) []props.Document {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > props.MaxFileSize {
		return nil
	}
	data, _ := os.ReadFile(path)
	docs, _ := props.ParseUnbuilt(path, data)
	return docs
}

func (a *application) scan(p props.Property) {
	if strings.Contains(p.Value, "${") {
		for _, m := range placeholderName.FindAllStringSubmatch(p.Value, -1) {
			a.referenced[props.Canonical(m[1])] = true
		}
		return
	}
	key := strings.TrimRight(props.Canonical(p.Key), ".0123456789")
	a.routes = a.routes || strings.HasPrefix(key, "zuul.")
	if key == "spring.profiles" || key == "spring.config.activate.onprofile" {
		for _, name := range profileName.FindAllString(p.Value, -1) {
			a.profiles[name] = true
		}
		// A document for "prod & eu" is in force only with both.
		if strings.Contains(p.Value, "&") && !strings.Contains(p.Value, "!") {
			a.profiles[strings.Join(profileName.FindAllString(p.Value, -1), ",")] = true
		}
	}
}

// addProfiles notes those of the files that are called name-PROFILE.
func (a *application) addProfiles(name string, files []string) {
	for _, file := range files {
		if profile, ok := strings.CutPrefix(stemOf(file), name+"-"); ok {
			a.profiles[profile] = true
		}
	}
}

// profilesUnder returns the profiles to examine: each that the files mention,
// unless the flags choose. An empty one leaves the choice to flags and files.
func (a *application) profilesUnder(flags []string) []string {
	if slices.ContainsFunc(flags, func(flag string) bool {
		return strings.HasPrefix(props.Canonical(flag), "spring.profiles.active=")
	}) {
		return []string{""}
	}
	first := ""
	if a.served {
		first = "default" // the client chooses, whatever the files say
	}
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(a.profiles)), func(name string) bool { return name == "default" })
	return append([]string{first}, others...)
}
