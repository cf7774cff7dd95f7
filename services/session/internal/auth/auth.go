// Package auth serves AuthService: it signs browsers in and out.
package auth

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/identity"
	"github.com/reins/reins/services/internal/names"
	"github.com/reins/reins/services/session/internal/store"
)

const (
	linkLife     = 5 * time.Minute
	signInLife   = 12 * time.Hour
	closeTimeout = 5 * time.Second
	// maxOIDCBytes bounds what is passed on to the issuer.
	maxOIDCBytes = 16 << 10
)

// Server is an AuthServiceServer.
type Server struct {
	reinsv1.UnimplementedAuthServiceServer
	gate  *identity.Gate
	store *store.Store
	log   *slog.Logger

	temporary bool
	mu        sync.Mutex
	// signIns are those that a temporary Server has made.
	signIns []identity.Credential
}

// New returns a Server. A temporary one is part of a command such as `reins console`.
func New(gate *identity.Gate, s *store.Store, log *slog.Logger, temporary bool) *Server {
	return &Server{gate: gate, store: s, log: log, temporary: temporary}
}

// Close ends the sign-ins of a temporary Server. A page that is left open keeps sending
// its token to the port, which any user of the machine can listen on next.
func (s *Server) Close() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.signIns {
		err = errors.Join(err, s.store.SignOut(identity.With(ctx, c.Principal), c))
	}
	s.signIns = nil
	return err
}

func (s *Server) GetCaller(ctx context.Context, _ *reinsv1.GetCallerRequest) (*reinsv1.GetCallerResponse, error) {
	c := identity.CredentialFrom(ctx)
	caller := &reinsv1.GetCallerResponse{
		Tenant: c.Tenant, Name: c.Name, Id: c.ID, Owner: c.Role == identity.Owner,
		HostFolders: c.Tenant == config.LocalTenant && c.Role.Includes(identity.Member),
	}
	for _, role := range []reinsv1.Role{reinsv1.Role_ROLE_OPERATOR, reinsv1.Role_ROLE_VIEWER, reinsv1.Role_ROLE_MEMBER, reinsv1.Role_ROLE_ADMIN} {
		if c.Role.Includes(identity.Role(names.Of(role))) {
			caller.Role = role
		}
	}
	if !c.Expires.IsZero() {
		caller.ExpiresAt = timestamppb.New(c.Expires)
	}
	for _, service := range []*grpc.ServiceDesc{
		&reinsv1.SessionService_ServiceDesc, &reinsv1.WorkspaceService_ServiceDesc, &reinsv1.AdminService_ServiceDesc, &reinsv1.AuthService_ServiceDesc,
	} {
		for _, method := range service.Methods {
			caller.Methods = append(caller.Methods, "/"+service.ServiceName+"/"+method.MethodName)
		}
		for _, stream := range service.Streams {
			caller.Methods = append(caller.Methods, "/"+service.ServiceName+"/"+stream.StreamName)
		}
	}
	caller.Methods = slices.DeleteFunc(caller.Methods, func(method string) bool {
		return !slices.ContainsFunc(identity.RolesFor(method), c.Role.Includes) || c.SignIn != nil && method == reinsv1.AuthService_CreateSignInLink_FullMethodName
	})
	slices.Sort(caller.Methods)
	return caller, nil
}

func (s *Server) CreateSignInLink(ctx context.Context, req *reinsv1.CreateSignInLinkRequest) (*reinsv1.CreateSignInLinkResponse, error) {
	c := identity.CredentialFrom(ctx)
	if c.SignIn != nil {
		return nil, fault.New(fault.Forbidden, "a credential that came from a link makes no links, as they would outlast its sign-out; run `reins console`")
	}
	if req.GetRole() != reinsv1.Role_ROLE_UNSPECIFIED {
		switch role := identity.Role(names.Of(req.GetRole())); {
		case role == "":
			return nil, fault.New(fault.InvalidArgument, "the role must be viewer, member, admin or operator")
		case !c.Role.Includes(role):
			return nil, fault.New(fault.Forbidden, "a link is no wider than its maker, and the role %s does not include %s", c.Role, role)
		default:
			c.Role = role
		}
	}
	code, lapses := identity.NewLinkCode(), within(linkLife, c)
	if err := s.store.CreateLink(ctx, identity.HashKey(code), c, lapses); err != nil {
		return nil, err
	}
	return &reinsv1.CreateSignInLinkResponse{Code: code, ExpiresAt: timestamppb.New(lapses)}, nil
}

// within returns the end of a span that starts now, or that of c if it comes first.
func within(span time.Duration, c identity.Credential) time.Time {
	if end := time.Now().Add(span).Truncate(time.Microsecond); c.Expires.IsZero() || end.Before(c.Expires) {
		return end
	}
	return c.Expires
}

func (s *Server) RedeemSignInLink(ctx context.Context, req *reinsv1.RedeemSignInLinkRequest) (*reinsv1.RedeemSignInLinkResponse, error) {
	credential, err := s.redeem(ctx, identity.HashKey(req.GetCode()))
	if err == nil && credential == nil {
		err = fault.New(fault.Unauthenticated, "this link has been used or has lapsed; run `reins console` for a new one")
	}
	if err != nil {
		return nil, s.refuse(ctx, reinsv1.AuthService_RedeemSignInLink_FullMethodName, err)
	}
	return &reinsv1.RedeemSignInLinkResponse{Credential: credential}, nil
}

// redeem returns nil for a link that is of no use.
func (s *Server) redeem(ctx context.Context, link []byte) (*reinsv1.Credential, error) {
	c, err := s.store.LookupLink(ctx, link)
	if c == nil || err != nil {
		return nil, err
	}
	if holds, err := s.gate.Holds(ctx, *c); !holds || err != nil {
		return nil, err
	}
	token := identity.NewSignInToken()
	c.SignIn, c.Expires = identity.HashKey(token), within(signInLife, *c)
	if first, err := s.store.RedeemLink(identity.With(ctx, c.Principal), link, *c); !first || err != nil {
		return nil, err
	}
	if s.temporary {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.signIns = append(s.signIns, *c)
	}
	return &reinsv1.Credential{Token: token, ExpiresAt: timestamppb.New(c.Expires)}, nil
}

func (s *Server) SignOut(ctx context.Context, _ *reinsv1.SignOutRequest) (*reinsv1.SignOutResponse, error) {
	if c := identity.CredentialFrom(ctx); c.SignIn != nil {
		if err := s.store.SignOut(ctx, c); err != nil {
			return nil, err
		}
	}
	return &reinsv1.SignOutResponse{}, nil
}

func (s *Server) GetSignInOptions(context.Context, *reinsv1.GetSignInOptionsRequest) (*reinsv1.GetSignInOptionsResponse, error) {
	options, err := s.gate.OIDCOptions()
	return &reinsv1.GetSignInOptionsResponse{Oidc: options}, err
}

func (s *Server) ExchangeOidcCode(ctx context.Context, req *reinsv1.ExchangeOidcCodeRequest) (*reinsv1.ExchangeOidcCodeResponse, error) {
	switch code, verifier := req.GetCode(), req.GetCodeVerifier(); {
	case len(code)+len(verifier)+len(req.GetRedirectUri())+len(req.GetRefreshToken()) > maxOIDCBytes:
		return nil, fault.New(fault.LimitExceeded, "the fields of a sign-in may hold %d KiB in all", maxOIDCBytes>>10)
	case (code == "") == (req.GetRefreshToken() == ""):
		return nil, fault.New(fault.InvalidArgument, "give either code or refresh_token")
	case code != "" && (len(verifier) < 43 || len(verifier) > 128 || req.GetRedirectUri() == ""):
		return nil, fault.New(fault.InvalidArgument, "a code needs its redirect_uri, and its code_verifier of 43 to 128 characters")
	}
	credential, err := s.gate.ExchangeOIDC(ctx, req)
	if err != nil {
		return nil, s.refuse(ctx, reinsv1.AuthService_ExchangeOidcCode_FullMethodName, err)
	}
	return &reinsv1.ExchangeOidcCodeResponse{Credential: credential}, nil
}

// refuse logs a failed sign-in, and returns the error for a caller who could be anyone.
func (s *Server) refuse(ctx context.Context, method string, err error) error {
	who, cause, err := identity.Refused(identity.ForStranger(err))
	if cause != "" {
		s.log.WarnContext(ctx, "a sign-in was refused", "method", method, "tenant", who.Tenant, "name", who.Name, "cause", cause)
	}
	return err
}
