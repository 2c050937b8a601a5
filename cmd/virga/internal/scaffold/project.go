// Package scaffold writes new services, and makes a module depend on this
// program's version of virga, which it calls the kit.
package scaffold

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/module"

	"github.com/virga/virga/cmd/virga/internal/gen"
)

// maxName is the length of a DNS label, which is what a service's name becomes
// in Consul and in Kubernetes.
const maxName = 63

var (
	namePattern  = regexp.MustCompile(`^[a-z][a-z0-9]*(-[a-z0-9]+)*$`)
	majorVersion = regexp.MustCompile(`^v[0-9]+$`)
	afterDigit   = regexp.MustCompile(`[0-9][a-z]`)
	wordBoundary = regexp.MustCompile(`([a-z0-9])([A-Z])|[ _.-]+`)
)

// reserved holds the well-formed names that would not work, and why.
var reserved = map[string]string{
	"actuator":     "the gateway keeps /actuator for management",
	"application":  "a config server gives application.yml to every service",
	"configserver": "virga's config server has that name",
	"default":      "keys under that name configure every service",
	"gateway":      "virga's gateway has that name",
	"internal":     "Go gives that folder a meaning",
	"registry":     "virga's registry has that name",
	"testdata":     "Go gives that folder a meaning",
	"vendor":       "Go gives that folder a meaning",
}

// A Project is the names of a service to be created.
type Project struct {
	Name    string // order-history
	Module  string // example.com/order-history
	Package string // orderhistoryapi
	API     string // OrderHistory
	GRPC    bool   // the API is a .proto file
}

// NewProject checks a service's name and its module's path, which may be empty,
// and derives the Go names from them.
func NewProject(name, modulePath string) (Project, error) {
	if err := checkName(name); err != nil {
		return Project{}, err
	}
	if modulePath == "" {
		modulePath = "example.com/" + name
	}
	if err := checkModule(modulePath); err != nil {
		return Project{}, err
	}
	p := Project{
		Name: name, Module: modulePath,
		Package: strings.ReplaceAll(strings.TrimSuffix(name, "-api"), "-", "") + "api",
		API:     gen.Exported(strings.ReplaceAll(name, "-", "_")),
	}
	// The templates have both of these names already.
	if p.Package == "httpapi" {
		p.Package = "httpserviceapi"
	}
	if p.API == "Greeting" {
		p.API = "Greetings"
	}
	return p, nil
}

// WithGRPC returns p with a gRPC API in place of the HTTP one.
func (p Project) WithGRPC() Project {
	// protoc-gen-go would make this change, and the templates need the same name.
	p.GRPC, p.API = true, afterDigit.ReplaceAllStringFunc(p.API, strings.ToUpper)
	return p
}

// ProtoFile is the path of a gRPC API. Protobuf needs it to be unique in a program.
func (p Project) ProtoFile() string { return p.Package + "/api.proto" }

// ProtoPackage is the package of a gRPC API, such as order_history.v1.
func (p Project) ProtoPackage() string { return strings.ReplaceAll(p.Name, "-", "_") + ".v1" }

// Program is the name of the file that "go build" writes.
func (p Project) Program() string {
	unversioned, _, _ := module.SplitPathVersion(p.Module)
	return path.Base(unversioned)
}

// Version is one by which another module can require this one.
func (p Project) Version() string {
	_, major, _ := module.SplitPathVersion(p.Module)
	return cmp.Or(module.PathMajorPrefix(major), "v0") + ".0.0"
}

func checkName(name string) error {
	switch {
	case !namePattern.MatchString(name):
		var hint string
		if near := strings.ToLower(strings.Trim(wordBoundary.ReplaceAllString(name, "$1-$2"), "-")); namePattern.MatchString(near) && checkName(near) == nil {
			hint = ", such as " + near
		}
		return fmt.Errorf("%q cannot name a service: use lower-case letters, digits and single hyphens, starting with a letter%s", name, hint)
	case len(name) > maxName:
		return fmt.Errorf("%q cannot name a service: it is longer than %d characters", name, maxName)
	}
	why := reserved[name]
	switch {
	case majorVersion.MatchString(name):
		why = "Go takes it for a module's version"
	case module.CheckFilePath(name) != nil:
		why = "Windows allows no folder of that name"
	case why == "":
		return nil
	}
	return fmt.Errorf("%q cannot name a service, because %s; try %[1]s-service", name, why)
}

func checkModule(modulePath string) error {
	if err := module.CheckImportPath(modulePath); err != nil {
		return fmt.Errorf("--module: %w", err)
	}
	_, _, versioned := module.SplitPathVersion(modulePath)
	switch {
	case !versioned:
		return fmt.Errorf("--module: %q ends in a bad version; the first allowed is /v2", modulePath)
	case slices.Contains(strings.Split(modulePath, "/"), "vendor"):
		return fmt.Errorf("--module: %q has the element vendor, which Go cannot import", modulePath)
	case modulePath == kitModule:
		return fmt.Errorf("--module: %q is virga's own path", modulePath)
	}
	return nil
}
