package kubeapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/virga/virga/internal/timing"
)

const (
	listTimeout = 10 * time.Second
	// watchTime is about how long one watch request lasts.
	watchTime = 5 * time.Minute
	// reopenPause limits the rate of requests to a server that ends watches at once.
	reopenPause = 250 * time.Millisecond
)

var (
	// ErrForbidden is in the error for a request that RBAC refuses.
	ErrForbidden = errors.New("forbidden")
	// ErrExpired means that a watch has missed changes, and must start from a new list.
	ErrExpired = errors.New("the resource version is too old")
)

// A Resource is a kind of object, in version v1 of its API group.
type Resource struct{ Group, Name string }

// The resources that virga reads.
var (
	Services       = Resource{"", "services"}
	EndpointSlices = Resource{"discovery.k8s.io", "endpointslices"}
	Pods           = Resource{"", "pods"}
	ConfigMaps     = Resource{"", "configmaps"}
	Secrets        = Resource{"", "secrets"}
)

// A Query selects objects. A list by name needs only the permission for that name.
type Query struct {
	Resource Resource
	// Namespace, Name and Labels each select all objects if they are empty.
	Namespace, Name string
	Labels          map[string]string
	// MetadataOnly asks the server to leave out the rest of each object.
	MetadataOnly bool
}

// IsLabel reports whether name can be that of a namespace or a Service.
func IsLabel(name string) bool { return len(validation.IsDNS1123Label(name)) == 0 }

// CheckLabels returns an error unless every key and value can be a label's.
func CheckLabels(labels map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(labels[key])) > 0 {
			return fmt.Errorf("%q is not a valid Kubernetes label", key+"="+labels[key])
		}
	}
	return nil
}

func (q Query) String() string {
	return strings.TrimSpace(q.Resource.Name+" "+q.Name) + " in " + cmp.Or(q.Namespace, "all namespaces")
}

func (q Query) get(ctx context.Context, c *Client, params url.Values) (io.ReadCloser, error) {
	root := "/api/v1"
	if q.Resource.Group != "" {
		root = "/apis/" + q.Resource.Group + "/v1"
	}
	if q.Namespace != "" {
		root += "/namespaces/" + q.Namespace
	}
	if q.Name != "" {
		params.Set("fieldSelector", "metadata.name="+fields.EscapeValue(q.Name))
	}
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(q.Labels)) {
		labels = append(labels, key+"="+q.Labels[key])
	}
	if labels != nil {
		params.Set("labelSelector", strings.Join(labels, ","))
	}
	accept := "application/json"
	if q.MetadataOnly {
		accept += ";g=meta.k8s.io;v=v1;as=PartialObjectMetadata"
		if !params.Has("watch") {
			accept += "List"
		}
	}
	resp, err := c.get(ctx, path.Join(root, q.Resource.Name), params, accept)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		defer resp.Body.Close()
		var refusal status
		_ = json.NewDecoder(io.LimitReader(resp.Body, 64<<10)).Decode(&refusal) // a proxy's answer has only its code
		refusal.Code = resp.StatusCode
		return nil, refusal
	}
	return resp.Body, nil
}

// A status is an error from the server.
type status struct {
	Code    int
	Message string
}

func (s status) Error() string {
	return fmt.Sprintf("status %d: %s", s.Code, cmp.Or(s.Message, http.StatusText(s.Code)))
}

func (s status) Is(target error) bool {
	return target == ErrForbidden && s.Code == http.StatusForbidden || target == ErrExpired && s.Code == http.StatusGone
}

// An Object is the part that all objects have. Types that are listed embed it.
type Object struct {
	Metadata Metadata
}

// Metadata identifies and describes an object.
type Metadata struct {
	Namespace, Name, ResourceVersion string
	Labels, Annotations              map[string]string
}

// Meta returns the object's metadata.
func (o Object) Meta() Metadata { return o.Metadata }

// Key returns "namespace/name".
func (o Object) Key() string { return o.Metadata.Namespace + "/" + o.Metadata.Name }

// An Item is a type that embeds [Object].
type Item interface {
	Meta() Metadata
	Key() string
}

// List returns the objects that q selects, and the version to watch them from.
func List[T Item](ctx context.Context, c *Client, q Query) (items []T, version string, err error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	var list struct {
		Object
		Items []T
	}
	body, err := q.get(ctx, c, url.Values{})
	if err == nil {
		defer body.Close()
		err = json.NewDecoder(body).Decode(&list)
	}
	if err == nil && list.Metadata.ResourceVersion == "" {
		err = errors.New("the answer is not an API server's")
	}
	if err != nil {
		return nil, "", fmt.Errorf("kubernetes: list %s: %w", q, err)
	}
	return list.Items, list.Metadata.ResourceVersion, nil
}

// Watch calls changed for each change after version, until it returns an error, ctx
// ends or contact with the server is lost. It never returns nil.
func Watch[T Item](ctx context.Context, c *Client, q Query, version string, changed func(item T, deleted bool) error) error {
	for {
		began := time.Now()
		if err := watchOnce(ctx, c, q, &version, changed); err != nil {
			return fmt.Errorf("kubernetes: watch %s: %w", q, err)
		}
		if !timing.Sleep(ctx, reopenPause-time.Since(began)) {
			return ctx.Err()
		}
	}
}

// watchOnce makes one request, and advances version. It returns nil when the server
// ends the request.
func watchOnce[T Item](ctx context.Context, c *Client, q Query, version *string, changed func(T, bool) error) error {
	lasts := timing.Jitter(watchTime, -0.25)
	ctx, cancel := context.WithTimeout(ctx, lasts+listTimeout)
	defer cancel()
	body, err := q.get(ctx, c, url.Values{
		"watch": {"true"}, "allowWatchBookmarks": {"true"}, "resourceVersion": {*version},
		"timeoutSeconds": {strconv.Itoa(int(lasts.Seconds()))},
	})
	if err != nil {
		return err
	}
	defer body.Close()
	for events := json.NewDecoder(body); ; {
		var event struct {
			Type   string
			Object json.RawMessage
		}
		if err := events.Decode(&event); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if event.Type == "ERROR" {
			var failure status
			if err := json.Unmarshal(event.Object, &failure); err != nil {
				return err
			}
			return failure
		}
		var item T
		if err := json.Unmarshal(event.Object, &item); err != nil {
			return err
		}
		*version = item.Meta().ResourceVersion
		if event.Type == "BOOKMARK" {
			continue
		}
		if err := changed(item, event.Type == "DELETED"); err != nil {
			return err
		}
	}
}
