package doctor

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/virga/virga/configcenter"
)

// usualProfiles are taken for profiles at the end of any file's name.
var usualProfiles = strings.Fields("default dev development local test testing qa sit uat stage staging pre preprod prod production docker k8s kubernetes cloud")

// repository returns the applications of a config repository. Each subfolder
// is taken for a search path, which ranks above the root.
func repository(root folder) []*application {
	apps := served(root)
	for _, sub := range root.subfolders() {
		if len(sub.files) > 0 {
			apps = append(apps, served(root, sub)...)
		}
	}
	// Routes in a shared file may be for a gateway that has no file of its own.
	bare := servedAs("application", nil, []folder{root})
	if len(apps) == 0 || bare.routes && !slices.ContainsFunc(apps, func(app *application) bool { return gatewayName.MatchString(app.name) }) {
		apps = append(apps, bare)
	}
	return apps
}

// served returns the applications that have files in the last of the folders.
func served(folders ...folder) (apps []*application) {
	last := folders[len(folders)-1]
	owners := ownersOf(last.paths(func(name string) bool { return !serviceFile.MatchString(name) }), servedAs("application", nil, folders).profiles)
	if len(owners) == 0 && len(folders) > 1 {
		owners[filepath.Base(last.path)] = nil // a search path of {application}
	}
	for _, name := range slices.Sorted(maps.Keys(owners)) {
		apps = append(apps, servedAs(name, owners[name], folders))
	}
	return apps
}

// servedAs layers an application's own files over the shared ones, in the order
// of the config server, which is also that of a service with two config names.
func servedAs(name string, own []string, folders []folder) *application {
	var dirs, shared []string
	for _, f := range folders {
		dirs, shared = append(dirs, f.path), append(shared, f.own...)
	}
	opts := configcenter.Options{Files: dirs, Args: []string{"--spring.config.name=application," + name}}
	app := newApplication(name, opts, slices.Concat(own, shared))
	app.served = true
	app.addProfiles("application", shared)
	app.addProfiles(name, own)
	for _, file := range shared {
		app.shared[file] = name != "application" && filepath.Base(filepath.Dir(file)) != name
	}
	return app
}

// ownersOf sorts files by application. A name does not say whether shop-eu is an
// application or a profile of shop; it is a profile if that is a usual one, or
// the shared files have it.
func ownersOf(files []string, profiles map[string]bool) map[string][]string {
	owners := map[string][]string{}
	for _, file := range files {
		name := stemOf(file)
		for i, c := range name {
			if rest := name[i+1:]; c == '-' && i > 0 && (profiles[rest] || slices.Contains(usualProfiles, rest)) {
				name = name[:i]
				break
			}
		}
		owners[name] = append(owners[name], file)
	}
	return owners
}
