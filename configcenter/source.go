package configcenter

import (
	"context"

	"github.com/virga/virga/internal/spring/props"
)

// A Source is a remote store of configuration, such as Consul's KV store. The
// Spring Cloud Config server is built in and needs none.
//
// If a source cannot be read at start, Load fails, unless there is a last-good
// copy, all its imports are optional, or it has a method Optional() bool that
// returns true.
type Source interface {
	// Fetch makes one try at reading everything for the request, and sets its
	// own time limit. Its errors name the source and hold no secrets. Calls do
	// not overlap, and the result is not modified.
	Fetch(ctx context.Context, req Request) (Content, error)
}

// A WatchedSource is a Source that can tell when to fetch again.
type WatchedSource interface {
	Source
	// Wait blocks until the content may differ from the given version, which is
	// the last one fetched. It may return nil when nothing has changed. It runs
	// concurrently with Fetch, and is called again after a pause if it fails.
	Wait(ctx context.Context, req Request, version string) error
}

// An ImportedSource is a Source that spring.config.import can name. Its layers then
// rank at the place of the import. A source that is not imported ranks just above
// the highest local file.
type ImportedSource interface {
	Source
	// Scheme returns what stands before the colon in an import, such as "consul".
	Scheme() string
	// Place tells where the named layer of a fetch belongs: with which of
	// req.Imports, and whether it is a profile's own. Such a layer ranks as the
	// config server's profile files do. Place does no I/O.
	Place(req Request, layer string) (index int, forProfile bool)
}

// A ScopedSource is a Source whose settings choose among configurations of one name, as
// a namespace does. A last-good copy serves only the scope that it was saved for.
type ScopedSource interface {
	Source
	// Scope names the choice. It holds no secret, and does not change.
	Scope() string
}

// A Request says whose configuration is wanted.
type Request struct {
	// Name is spring.application.name, or "application".
	Name string
	// Profiles are the active profiles, of which later ones win. There is at
	// least one: "default" when none is active.
	Profiles []string
	// Platform is "kubernetes" in a pod, and otherwise empty. It is what
	// spring.config.activate.on-cloud-platform is compared with.
	Platform string
	// Imports holds what follows the scheme in each import of an [ImportedSource],
	// lowest first.
	Imports []string
}

// Content is all that a source holds for a request.
type Content struct {
	// Version identifies this content, and may be empty.
	Version string
	// Layers are in order of precedence, highest first.
	Layers []Layer
	// Absent means that the source has none of the application's files, which is also how
	// it looks when it has lost its data. If it gave any layers before, even to an earlier
	// run with a last-good copy, they stay in use and the fetch counts as failed.
	Absent bool
}

// A Layer is the properties of one file, document or folder, in declared
// order, with placeholders and {cipher} values left as they are.
type Layer struct {
	// Name is the Source of each property that has none of its own.
	Name       string
	Properties []Property

	parsed   []props.Property // replaces Properties for a file, to avoid a copy
	restored bool             // from the last-good copy, to which the limits do not apply
}
