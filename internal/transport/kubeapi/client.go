// Package kubeapi lists and watches objects of a Kubernetes API server.
//
// client-go reads the kubeconfig and authenticates. Its typed clients and informers
// are left out, because they take longer to compile than all the rest of virga.
package kubeapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/connrotation"
)

// AccountDir is where a pod has the credentials of its service account.
const AccountDir = "/var/run/secrets/kubernetes.io/serviceaccount"

// ErrNoCluster means that the environment names no API server.
var ErrNoCluster = errors.New("this process is not in a pod, and KUBECONFIG is not set")

// A Cluster says how to reach an API server.
type Cluster struct {
	// Environ holds NAME=value entries, as from [os.Environ]. The files in its
	// KUBECONFIG are used if it has any, and otherwise the pod's service account.
	Environ []string
	// Namespace replaces that of the pod, or of the kubeconfig's current context.
	Namespace string
}

func (c Cluster) variable(name string) (value string) {
	for _, entry := range c.Environ {
		if rest, ok := strings.CutPrefix(entry, name+"="); ok {
			value = rest
		}
	}
	return value
}

// load reads the credentials and the default namespace.
func (c Cluster) load() (*rest.Config, string, error) {
	if files := c.variable("KUBECONFIG"); files != "" {
		config, namespace, err := loadKubeconfig(files)
		if err != nil {
			return nil, "", fmt.Errorf("KUBECONFIG %s: %w", files, err)
		}
		return config, namespace, nil
	}
	host := c.variable("KUBERNETES_SERVICE_HOST")
	if host == "" {
		return nil, "", ErrNoCluster
	}
	namespace, err := os.ReadFile(AccountDir + "/namespace")
	if err != nil {
		return nil, "", fmt.Errorf("the pod has no service account token; set automountServiceAccountToken: true: %w", err)
	}
	return &rest.Config{
		Host:            "https://" + net.JoinHostPort(host, cmp.Or(c.variable("KUBERNETES_SERVICE_PORT"), "443")),
		BearerTokenFile: AccountDir + "/token",
		TLSClientConfig: rest.TLSClientConfig{CAFile: AccountDir + "/ca.crt"},
	}, strings.TrimSpace(string(namespace)), nil
}

func loadKubeconfig(files string) (*rest.Config, string, error) {
	merged, err := (&clientcmd.ClientConfigLoadingRules{Precedence: filepath.SplitList(files)}).Load()
	if err != nil {
		return nil, "", err
	}
	if merged.CurrentContext == "" {
		return nil, "", errors.New("the file is missing, or has no current-context")
	}
	current := clientcmd.NewDefaultClientConfig(*merged, nil)
	config, err := current.ClientConfig()
	if err != nil {
		return nil, "", err
	}
	namespace, _, err := current.Namespace()
	return config, namespace, err
}

// A Client is a connection to an API server. It is safe for concurrent use.
type Client struct {
	// Namespace is the default one.
	Namespace string

	cluster Cluster
	dialer  *connrotation.Dialer

	mu      sync.Mutex
	session *session // nil if the credentials are to be read again
}

// A session is one reading of the credentials.
type session struct {
	server    *url.URL
	transport http.RoundTripper
	tokenFile string
}

// Open reads the credentials, but does not contact the server. The caller must
// Close the client.
func Open(cluster Cluster) (*Client, error) {
	c := &Client{cluster: cluster, dialer: connrotation.NewDialer((&net.Dialer{Timeout: 5 * time.Second}).DialContext)}
	config, namespace, err := cluster.load()
	if err == nil {
		c.session, err = c.newSession(config)
	}
	if err != nil {
		return nil, fmt.Errorf("kubernetes: %w", err)
	}
	c.Namespace = cmp.Or(cluster.Namespace, namespace)
	return c, nil
}

// Close closes the client's connections.
func (c *Client) Close() { c.dialer.CloseAll() }

// newSession gives client-go no file to follow. It would do so with goroutines that
// cannot be stopped, and report failures to the process's standard error.
func (c *Client) newSession(config *rest.Config) (*session, error) {
	if err := rest.LoadTLSFiles(config); err != nil {
		return nil, err
	}
	s := &session{tokenFile: config.BearerTokenFile}
	config.CAFile, config.CertFile, config.KeyFile, config.BearerTokenFile = "", "", "", ""
	config.Dial, config.UserAgent = c.dialer.DialContext, "virga"
	var err error
	if s.server, _, err = rest.DefaultServerUrlFor(config); err != nil {
		return nil, err
	}
	s.transport, err = rest.TransportFor(config)
	return s, err
}

func (c *Client) currentSession() (*session, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session != nil {
		return c.session, nil
	}
	config, _, err := c.cluster.load()
	if err != nil {
		return nil, err
	}
	s, err := c.newSession(config)
	if err == nil {
		c.session = s
	}
	return s, err
}

// get sends one request. If it fails to connect or to authenticate, the next one reads
// the credentials again, since a certificate or the kubeconfig may have been replaced.
func (c *Client) get(ctx context.Context, path string, query url.Values, accept string) (*http.Response, error) {
	s, err := c.currentSession()
	if err != nil {
		return nil, err
	}
	target := s.server.JoinPath(path)
	target.RawQuery = query.Encode()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", accept)
	if s.tokenFile != "" { // requests are rare, and the kubelet replaces the token
		token, err := os.ReadFile(s.tokenFile)
		if err != nil {
			return nil, err
		}
		req.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	}
	resp, err := s.transport.RoundTrip(req)
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) || err == nil && resp.StatusCode == http.StatusUnauthorized {
		c.discard(s)
	}
	return resp, err
}

func (c *Client) discard(s *session) {
	c.mu.Lock()
	if c.session == s {
		c.session = nil
	}
	c.mu.Unlock()
	utilnet.CloseIdleConnectionsFor(s.transport)
}
