package dispatch

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/dispatch/internal/project"
	"github.com/reins/reins/services/dispatch/internal/view"
)

func (s *Service) project(ctx context.Context, authority *internalv1.Authority) *project.Project {
	return project.Open(ctx, s.config.Current(), s.runner, authority)
}

// ReadInstructions returns the files of instructions that apply to an agent, and perhaps the project's skills.
func (s *Service) ReadInstructions(ctx context.Context, req *internalv1.ReadInstructionsRequest) (resp *internalv1.ReadInstructionsResponse, err error) {
	p, resp := s.project(ctx, req.GetAuthority()), &internalv1.ReadInstructionsResponse{}
	if resp.Files, err = p.Instructions(req.GetKnown(), int(req.GetMaxBytes())); err == nil && req.GetListSkills() {
		resp.Skills, err = p.Skills()
	}
	return resp, err
}

// ReadSkill returns one of the project's skills, or lists them. Of another skill, it judges a file.
func (s *Service) ReadSkill(ctx context.Context, req *internalv1.ReadSkillRequest) (*internalv1.ReadSkillResponse, error) {
	p := s.project(ctx, req.GetAuthority())
	if req.GetSource() != "" {
		return &internalv1.ReadSkillResponse{}, p.CheckSkillFile(req.GetSource(), req.GetFile())
	}
	return p.Skill(req.GetName(), req.GetFile())
}

// PlaceSkill puts files of one of the operator's skills where the session's commands can read them.
func (s *Service) PlaceSkill(ctx context.Context, req *internalv1.PlaceSkillRequest) (*internalv1.PlaceSkillResponse, error) {
	scope := req.GetAuthority().GetScope()
	session, leave, err := s.runner.Session(scope)
	if err != nil {
		return nil, err
	}
	defer leave()
	size := int64(proto.Size(req))
	if room := s.shares.Room(ctx, scope.GetTenant(), size); room.Bytes < size {
		return nil, room.Err()
	}
	var tmp view.Tmp
	tmp.Inside, tmp.Host = s.pool.Tmp(scope.GetTenant(), scope.GetSessionId())
	return s.project(ctx, req.GetAuthority()).Place(session, tmp, req)
}
