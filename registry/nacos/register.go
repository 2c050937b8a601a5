package nacos

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strconv"

	"github.com/virga/virga/internal/transport/nacosapi"
	"github.com/virga/virga/registry"
)

const (
	instancePath = "v1/ns/instance"
	// codeNotFound is in the answer to the heartbeat of an unknown instance.
	codeNotFound = 20404
)

// An instanceKey identifies an instance as package registry does. Nacos uses the address.
type instanceKey struct{ service, id string }

func keyOf(inst registry.Instance) instanceKey {
	return instanceKey{inst.Service, cmp.Or(inst.ID, inst.Addr())}
}

// Register implements [registry.Registrar]. An instance that is not up is registered as
// unhealthy and with no weight, either of which keeps Java's callers away. Both are
// needed: an operator may have set a weight, and Nacos's own probe may set the health.
func (r *Registry) Register(ctx context.Context, inst registry.Instance) error {
	r.mu.Lock()
	old, known := r.registered[keyOf(inst)]
	r.mu.Unlock()
	if known && old.Addr() != inst.Addr() {
		if err := r.Deregister(ctx, old); err != nil {
			return err
		}
	}

	weight := *cmp.Or(r.settings.Weight, new(float64(max(inst.Weight, 1))))
	if inst.Status != registry.Up {
		weight = 0
	}
	metadata, _ := json.Marshal(metadataOf(inst)) // strings always encode
	params := r.instanceParams(inst)
	params.Set("healthy", strconv.FormatBool(inst.Status == registry.Up))
	params.Set("weight", strconv.FormatFloat(weight, 'f', -1, 64))
	params.Set("metadata", string(metadata))
	if _, err := r.api.Do(ctx, nacosapi.Request{Method: http.MethodPost, Path: instancePath, Params: params}); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.registered[keyOf(inst)] = inst
	return nil
}

func metadataOf(inst registry.Instance) map[string]string {
	metadata := map[string]string{}
	maps.Copy(metadata, inst.Metadata)
	if inst.ID != "" && inst.ID != inst.Addr() {
		metadata[idKey] = inst.ID
	}
	if inst.Secure {
		metadata[secureKey] = "true"
	}
	if inst.Zone != "" {
		metadata[zoneKey] = inst.Zone
	}
	if inst.Status != registry.Up {
		metadata[statusKey] = inst.Status.String()
	}
	return metadata
}

// Renew implements [registry.Registrar].
func (r *Registry) Renew(ctx context.Context, inst registry.Instance) error {
	var (
		answer struct{ Code int }
		err    error
	)
	switch {
	case r.settings.Persistent:
		_, err = r.api.Do(ctx, nacosapi.Request{Method: http.MethodGet, Path: instancePath, Params: r.instanceParams(inst)})
	case inst.Status != registry.Up: // a heartbeat would mark it healthy
		return r.Register(ctx, inst)
	default:
		err = r.api.JSON(ctx, nacosapi.Request{Method: http.MethodPut, Path: instancePath + "/beat", Params: r.instanceParams(inst)}, &answer)
	}
	if answer.Code == codeNotFound || nacosapi.HasStatus(err, http.StatusNotFound) {
		return fmt.Errorf("nacos: %s: %w", inst.Addr(), registry.ErrNotRegistered)
	}
	return err
}

// Deregister implements [registry.Registrar].
func (r *Registry) Deregister(ctx context.Context, inst registry.Instance) error {
	if _, err := r.api.Do(ctx, nacosapi.Request{Method: http.MethodDelete, Path: instancePath, Params: r.instanceParams(inst)}); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.registered, keyOf(inst))
	return nil
}

func (r *Registry) instanceParams(inst registry.Instance) url.Values {
	params := r.params(inst.Service)
	params.Set("ip", inst.Host)
	params.Set("port", strconv.Itoa(inst.Port))
	params.Set("clusterName", r.settings.Cluster)
	params.Set("ephemeral", strconv.FormatBool(!r.settings.Persistent))
	return params
}
