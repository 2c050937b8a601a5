// Package kubernetes reads configuration from ConfigMaps and Secrets, as Spring Cloud
// Kubernetes does, and watches them for changes.
//
// For an application shop with the profile prod, it reads the ConfigMaps shop and
// shop-prod, of which the second wins. A service gets this source with the module of
// package registry/kubernetes.
package kubernetes

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/props"
	"github.com/virga/virga/internal/transport/kubeapi"
)

// A Cluster says how to reach the API server. Its Environ, usually [os.Environ], gives
// KUBECONFIG or else the pod's service account. Its Namespace replaces theirs.
type Cluster = kubeapi.Cluster

// Settings configure a [Source].
type Settings struct {
	Cluster Cluster
	// ConfigMaps and Secrets say what to read. In each list later entries win, and any
	// ConfigMap wins over any Secret.
	ConfigMaps, Secrets []Selector
	// NoWatch leaves changes unread until a refresh is asked for.
	NoWatch bool
	// Logger logs the files that are not read, and a watch that is forbidden. Nil means
	// slog.Default.
	Logger *slog.Logger
}

// A Selector chooses objects. The zero value chooses those named after the application.
type Selector struct {
	// Name is the object's, and is the application's if empty. The objects with "-" and an
	// active profile after that name are also read, unless NoProfiles is set.
	Name       string
	NoProfiles bool
	// Labels, if any, choose the objects that have all of them, in place of Name.
	Labels map[string]string
	// Namespace is the cluster's default one if empty.
	Namespace string
	// Prefix and a dot are put before each key. Without one, NameAsPrefix uses the name
	// of the key's object.
	Prefix       string
	NameAsPrefix bool
}

// Validate reports the first setting that cannot work.
func (s Settings) Validate() error {
	for _, selector := range slices.Concat([]Selector{{Namespace: s.Cluster.Namespace}}, s.ConfigMaps, s.Secrets) {
		if selector.Namespace != "" && !kubeapi.IsLabel(selector.Namespace) {
			return fmt.Errorf("kubernetes: %q cannot name a namespace", selector.Namespace)
		}
		if err := kubeapi.CheckLabels(selector.Labels); err != nil {
			return err
		}
	}
	return nil
}

// A Source is a [configcenter.WatchedSource] and a [configcenter.ImportedSource].
type Source struct {
	settings Settings
	client   *kubeapi.Client
	// forbidden means that the refusal of a watch has been logged.
	forbidden atomic.Bool
}

// New reads the credentials, but does not contact the API server. The caller must
// Close the Source.
func New(s Settings) (*Source, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	client, err := kubeapi.Open(s.Cluster)
	if err != nil {
		return nil, err
	}
	s.Logger = cmp.Or(s.Logger, slog.Default())
	return &Source{settings: s, client: client}, nil
}

// Close closes the Source's connections. Close what uses it first. It never fails.
func (s *Source) Close() error {
	s.client.Close()
	return nil
}

// Scheme implements [configcenter.ImportedSource].
func (s *Source) Scheme() string { return "kubernetes" }

// Place implements [configcenter.ImportedSource]. As in Spring, every layer ranks at the
// import, also that of a profile.
func (s *Source) Place(req configcenter.Request, _ string) (index int, forProfile bool) {
	return len(req.Imports) - 1, false
}

// A listing is one request for a selector, and its answer.
type listing struct {
	selector *Selector
	query    kubeapi.Query
	objects  []object
	version  string
}

// plan returns the requests to make, lowest precedence first.
func (s *Source) plan(req configcenter.Request) (listings []listing) {
	add := func(resource kubeapi.Resource, selectors []Selector) {
		for _, selector := range selectors {
			names := []string{cmp.Or(selector.Name, req.Name)}
			if len(selector.Labels) > 0 {
				names = []string{""}
			} else if !selector.NoProfiles {
				for _, profile := range req.Profiles {
					names = append(names, names[0]+"-"+profile)
				}
			}
			for _, name := range names {
				q := kubeapi.Query{Resource: resource, Namespace: cmp.Or(selector.Namespace, s.client.Namespace), Name: name, Labels: selector.Labels}
				listings = append(listings, listing{selector: &selector, query: q})
			}
		}
	}
	add(kubeapi.Secrets, s.settings.Secrets)
	add(kubeapi.ConfigMaps, s.settings.ConfigMaps)
	return listings
}

// explain adds the Role that a request needs to an error about a permission.
func (s *Source) explain(err error, req configcenter.Request, namespace string) error {
	var needs []kubeapi.Query
	for _, l := range s.plan(req) {
		needs = append(needs, l.query)
	}
	return kubeapi.WithRole(err, req.Name+"-config", namespace, needs)
}

// list makes every request, and returns the answers and a version of them all. The
// version is shown to operators, so it does not depend on any Secret's content.
func (s *Source) list(ctx context.Context, req configcenter.Request, metadataOnly bool) ([]listing, string, error) {
	listings, digest := s.plan(req), sha256.New()
	for i := range listings {
		l := &listings[i]
		l.query.MetadataOnly = metadataOnly
		var err error
		if l.objects, l.version, err = kubeapi.List[object](ctx, s.client, l.query); err != nil {
			return nil, "", s.explain(err, req, l.query.Namespace)
		}
		slices.SortFunc(l.objects, func(a, b object) int { return cmp.Compare(a.Key(), b.Key()) })
		for _, o := range l.objects {
			fmt.Fprintln(digest, l.query.Resource.Name, o.Key(), o.Metadata.ResourceVersion)
		}
	}
	return listings, fmt.Sprintf("%x", digest.Sum(nil)[:10]), nil
}

// Fetch implements [configcenter.Source]. An object that does not exist is left out.
// Fetch fails if any other cannot be read or parsed.
func (s *Source) Fetch(ctx context.Context, req configcenter.Request) (configcenter.Content, error) {
	listings, version, err := s.list(ctx, req, false)
	if err != nil {
		return configcenter.Content{}, err
	}
	var (
		layers []configcenter.Layer
		budget props.Budget
		r      *reader
	)
	for i, l := range listings {
		if i == 0 || l.selector != listings[i-1].selector {
			r = &reader{req: req, budget: &budget, log: s.settings.Logger, position: map[string]int{}}
			layers = append(layers, configcenter.Layer{Name: "kubernetes:" + l.query.String()})
		}
		for _, o := range l.objects {
			if err := r.read(o, l); err != nil {
				return configcenter.Content{}, err
			}
		}
		layers[len(layers)-1].Properties = r.properties
	}
	layers = slices.DeleteFunc(layers, func(l configcenter.Layer) bool { return len(l.Properties) == 0 })
	slices.Reverse(layers)
	return configcenter.Content{Version: version, Layers: layers}, nil
}

// errChanged is how the first watch to see a change ends the others.
var errChanged = errors.New("changed")

// Wait implements [configcenter.WatchedSource].
func (s *Source) Wait(ctx context.Context, req configcenter.Request, version string) error {
	if s.settings.NoWatch || len(s.plan(req)) == 0 {
		<-ctx.Done()
		return ctx.Err()
	}
	listings, current, err := s.list(ctx, req, true)
	if err != nil || current != version {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, l := range listings {
		group.Go(func() error {
			err := kubeapi.Watch(ctx, s.client, l.query, l.version, func(kubeapi.Object, bool) error { return errChanged })
			return s.explain(err, req, l.query.Namespace)
		})
	}
	err = group.Wait()
	if errors.Is(err, errChanged) || errors.Is(err, kubeapi.ErrExpired) {
		return nil
	}
	// The fetch that follows reports any other failure.
	if errors.Is(err, kubeapi.ErrForbidden) && !s.forbidden.Swap(true) {
		s.settings.Logger.Error("cannot watch the configuration; reading it every few seconds instead", "error", err)
	}
	return err
}
