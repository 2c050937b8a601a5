package gitrepo

import (
	"crypto/ed25519"
	"encoding/pem"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	sshd "github.com/gliderlabs/ssh"
	"golang.org/x/crypto/ssh"

	"github.com/virga/virga/internal/test/gittest"
	"github.com/virga/virga/internal/test/testkit"
)

func newKey(t *testing.T) (ssh.Signer, ed25519.PrivateKey) {
	_, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	signer, err := ssh.NewSignerFromKey(private)
	must(t, err)
	return signer, private
}

// serveSSH returns settings that reach the repository in dir.
func serveSSH(t *testing.T, dir string) Settings {
	host, _ := newKey(t)
	user, private := newKey(t)
	block, err := ssh.MarshalPrivateKey(private, "")
	must(t, err)
	srv := &sshd.Server{
		HostSigners:      []sshd.Signer{host},
		PublicKeyHandler: func(_ sshd.Context, key sshd.PublicKey) bool { return sshd.KeysEqual(key, user.PublicKey()) },
		Handler: func(s sshd.Session) {
			cmd := exec.CommandContext(s.Context(), "git", "upload-pack", s.Command()[1])
			cmd.Stdout, cmd.Stderr = s, s.Stderr()
			stdin, _ := cmd.StdinPipe()
			go func() { _, _ = io.Copy(stdin, s) }()
			_ = cmd.Run()
			_ = s.Exit(cmd.ProcessState.ExitCode())
		},
	}
	ln := testkit.Listen(t)
	go func() { _ = srv.Serve(ln) }()
	t.Cleanup(func() { srv.Close() })
	return Settings{
		URI:        "ssh://git@" + ln.Addr().String() + dir,
		PrivateKey: string(pem.EncodeToMemory(block)),
		HostKey:    string(ssh.MarshalAuthorizedKey(host.PublicKey())),
	}
}

func TestSSHVerifiesTheHost(t *testing.T) {
	t.Parallel()
	repo := gittest.NewAt(t, filepath.Join(t.TempDir(), "it's; here"), nil)
	good := serveSSH(t, repo.Dir)
	unknown, _ := newKey(t)
	otherKey := string(ssh.MarshalAuthorizedKey(unknown.PublicKey()))
	addr, _, _ := strings.Cut(strings.TrimPrefix(good.URI, "ssh://git@127.0.0.1:"), "/")
	knownHosts := func(line string) Settings {
		s, dir := good, t.TempDir()
		files{"known_hosts": line}.Write(t, dir)
		s.HostKey, s.KnownHostsFile = "", filepath.Join(dir, "known_hosts")
		return s
	}
	follow(t, knownHosts("[127.0.0.1]:"+addr+" "+good.HostKey)).wants("main", repo.Head())

	pinned := good
	pinned.HostKey = otherKey
	for want, s := range map[string]Settings{
		"host key mismatch": pinned,
		"key mismatch":      knownHosts("[127.0.0.1]:" + addr + " " + otherKey),
		"key is unknown":    knownHosts(""),
	} {
		if err := follow(t, s).fails("main", ErrUnavailable); !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}

	frozen := good
	frozen.URI, frozen.Timeout = "ssh://git@"+testkit.Listen(t).Addr().String()+"/config", 50*time.Millisecond
	_ = follow(t, frozen).fails("main", ErrUnavailable)
}
