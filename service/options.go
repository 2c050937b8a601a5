package service

import (
	"io"
	"log/slog"
	"os"

	"go.opentelemetry.io/otel/trace"

	"github.com/virga/virga/lb"
)

// An Option changes where a service gets something that it would otherwise take
// from its process.
type Option func(*options)

type options struct {
	args, environ  []string
	dir            string
	logger         *slog.Logger
	logOutput      io.Writer
	circuitPrefix  string
	tracerProvider trace.TracerProvider
	rules          map[string]lb.Chooser
}

func newOptions(opts []Option) options {
	o := options{args: os.Args[1:], environ: os.Environ(), dir: ".", logOutput: os.Stderr, rules: map[string]lb.Chooser{}}
	for _, apply := range opts {
		apply(&o)
	}
	return o
}

// WithArgs reads --key=value flags from args instead of the command line.
func WithArgs(args ...string) Option { return func(o *options) { o.args = args } }

// WithEnviron reads NAME=value entries instead of the process's environment.
func WithEnviron(environ ...string) Option { return func(o *options) { o.environ = environ } }

// WithDir looks for configuration files in dir instead of the working
// directory, or nowhere if dir is empty.
func WithDir(dir string) Option { return func(o *options) { o.dir = dir } }

// WithLogOutput writes the log to w instead of standard error.
func WithLogOutput(w io.Writer) Option { return func(o *options) { o.logOutput = w } }

// WithLogger replaces the logger that the logging.* keys configure.
func WithLogger(logger *slog.Logger) Option { return func(o *options) { o.logger = logger } }

// WithCircuitPrefix keeps this service's breakers apart from those of others in
// the process, since hystrix-go shares a circuit among all users of its name.
func WithCircuitPrefix(prefix string) Option { return func(o *options) { o.circuitPrefix = prefix } }

// WithTracerProvider sends spans to provider, in place of the exporter that the
// environment names. The caller still owns it.
func WithTracerProvider(provider trace.TracerProvider) Option {
	return func(o *options) { o.tracerProvider = provider }
}

// WithRule adds a balancing rule of your own, which the key
// ribbon.NFLoadBalancerRuleClassName can then select by name.
func WithRule(name string, rule lb.Chooser) Option { return func(o *options) { o.rules[name] = rule } }
