package kubeapi

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// WithRole adds to an error that is [ErrForbidden] the Role, with the given name, that
// allows all the queries in a namespace. It returns any other error as it is.
//
// The Role is YAML on one line without double quotes, so it can be copied from a log.
func WithRole(err error, name, namespace string, queries []Query) error {
	if !errors.Is(err, ErrForbidden) {
		return err
	}
	var resources []Resource
	names := map[Resource][]string{}
	for _, q := range queries {
		if q.Namespace != namespace {
			continue
		}
		if names[q.Resource] == nil {
			resources = append(resources, q.Resource)
		}
		if !slices.Contains(names[q.Resource], q.Name) {
			names[q.Resource] = append(names[q.Resource], q.Name)
		}
	}
	var rules []string
	for _, r := range resources {
		var only string
		if !slices.Contains(names[r], "") {
			only = ", resourceNames: ['" + strings.Join(names[r], "', '") + "']"
		}
		rules = append(rules, fmt.Sprintf("{apiGroups: ['%s'], resources: [%s]%s, verbs: [list, watch]}", r.Group, r.Name, only))
	}
	kind, place := "Role", ", namespace: '"+namespace+"'"
	if namespace == "" {
		kind, place = "ClusterRole", ""
	}
	return fmt.Errorf("%w; add this %s and bind it to that user: {apiVersion: rbac.authorization.k8s.io/v1, kind: %[2]s, metadata: {name: '%s'%s}, rules: [%s]}",
		err, kind, name, place, strings.Join(rules, ", "))
}
