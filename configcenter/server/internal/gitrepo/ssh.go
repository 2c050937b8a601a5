package gitrepo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
)

// sshRemote runs git-upload-pack over SSH. go-git's own transport cannot be
// interrupted during the handshake, so a frozen host would hold it for ever.
type sshRemote struct {
	addr, command string
	config        ssh.ClientConfig
}

func newSSHRemote(ep *transport.Endpoint, s Settings) (*sshRemote, error) {
	path := ep.Path
	if strings.HasPrefix(path, "/~") {
		path = path[1:]
	}
	r := &sshRemote{
		addr:    net.JoinHostPort(strings.Trim(ep.Host, "[]"), strconv.Itoa(cmp.Or(ep.Port, 22))),
		command: "git-upload-pack '" + strings.ReplaceAll(path, "'", `'\''`) + "'",
		config:  ssh.ClientConfig{User: cmp.Or(ep.User, "git")},
	}
	if err := r.identify(s, ep.Password); err != nil {
		return nil, err
	}
	return r, r.trust(s)
}

func userFile(name string) string {
	home, _ := os.UserHomeDir() // without one, the file is not found
	return filepath.Join(home, ".ssh", name)
}

func (r *sshRemote) identify(s Settings, password string) error {
	parse := func(pem []byte) (ssh.Signer, error) {
		key, err := ssh.ParsePrivateKey(pem)
		if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked && s.Passphrase != "" {
			return ssh.ParsePrivateKeyWithPassphrase(pem, []byte(s.Passphrase))
		}
		return key, err
	}
	var keys []ssh.Signer
	switch {
	case s.PrivateKey != "":
		key, err := parse([]byte(s.PrivateKey))
		if err != nil {
			return fmt.Errorf("private key: %w", err)
		}
		keys = append(keys, key)
	case password != "":
		r.config.Auth = []ssh.AuthMethod{ssh.Password(password)}
		return nil
	default:
		for _, name := range []string{"id_ed25519", "id_ecdsa", "id_rsa"} {
			pem, _ := os.ReadFile(userFile(name)) // a missing file does not parse
			if key, err := parse(pem); err == nil {
				keys = append(keys, key)
			}
		}
	}
	if len(keys) == 0 {
		return fmt.Errorf("no private key is set, and none in %s can be read", userFile(""))
	}
	r.config.Auth = []ssh.AuthMethod{ssh.PublicKeys(keys...)}
	return nil
}

// trust also names the algorithms of the keys it knows, or the host might
// present one of its others.
func (r *sshRemote) trust(s Settings) error {
	switch {
	case s.HostKey != "":
		key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(s.HostKey))
		if err != nil {
			return fmt.Errorf("the host key is not an algorithm and a key in base64: %w", err)
		}
		r.config.HostKeyCallback = ssh.FixedHostKey(key)
		r.config.HostKeyAlgorithms = []string{key.Type()}
		if key.Type() == ssh.KeyAlgoRSA {
			r.config.HostKeyAlgorithms = []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256, ssh.KeyAlgoRSA}
		}
	case s.SkipHostKeyCheck:
		r.config.HostKeyCallback = ssh.InsecureIgnoreHostKey()
	default:
		known, err := knownhosts.NewDB(cmp.Or(s.KnownHostsFile, userFile("known_hosts")))
		if err != nil {
			return fmt.Errorf("no host key is set, and known hosts cannot be read: %w", err)
		}
		r.config.HostKeyCallback = known.HostKeyCallback()
		r.config.HostKeyAlgorithms = known.HostKeyAlgorithms(r.addr)
	}
	return nil
}

func (r *sshRemote) close() {}

func (r *sshRemote) connect(ctx context.Context) (session, *packp.AdvRefs, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", r.addr)
	if err != nil {
		return nil, nil, err
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	sc, channels, requests, err := ssh.NewClientConn(conn, r.addr, &r.config)
	if err != nil {
		return nil, nil, err
	}
	command, err := ssh.NewClient(sc, channels, requests).NewSession()
	if err != nil {
		return nil, nil, err
	}
	// The pipes fail only when asked for twice, or after Start.
	s := new(sshSession)
	s.in, _ = command.StdinPipe()
	s.out, _ = command.StdoutPipe()
	stderr, _ := command.StderrPipe()
	if err := command.Start(r.command); err != nil {
		return nil, nil, err
	}
	offer := packp.NewAdvRefs()
	err = offer.Decode(s.out)
	if errors.Is(err, packp.ErrEmptyInput) {
		said, _ := io.ReadAll(io.LimitReader(stderr, 300))
		// The message differs between hosts, but only a refusal has an exit status.
		if _, refused := errors.AsType[*ssh.ExitError](command.Wait()); refused {
			err = fmt.Errorf("%w: %q", ErrNoRepository, strings.TrimSpace(string(said)))
		}
	}
	transport.FilterUnsupportedCapabilities(offer.Capabilities)
	return s, offer, err
}

type sshSession struct {
	in  io.WriteCloser
	out io.Reader
}

func (s *sshSession) UploadPack(_ context.Context, req *packp.UploadPackRequest) (*packp.UploadPackResponse, error) {
	err := errors.Join(
		req.UploadRequest.Encode(s.in),
		req.UploadHaves.Encode(s.in, false),
		pktline.NewEncoder(s.in).EncodeString("done\n"),
		s.in.Close(),
	)
	if err != nil {
		return nil, err
	}
	resp := packp.NewUploadPackResponse(req)
	return resp, resp.Decode(io.NopCloser(s.out))
}

// Close tells a host that is still waiting that nothing is wanted.
func (s *sshSession) Close() error {
	return errors.Join(pktline.NewEncoder(s.in).Flush(), s.in.Close())
}
