package identity

import (
	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// RolesFor returns the roles that may call a method of the public listener.
// A caller needs one of them. A method that is not listed is open to nobody.
func RolesFor(method string) []Role {
	switch method {
	case reinsv1.SessionService_GetSession_FullMethodName,
		reinsv1.SessionService_ListSessions_FullMethodName,
		reinsv1.SessionService_GetTurn_FullMethodName,
		reinsv1.SessionService_ListTurns_FullMethodName,
		reinsv1.SessionService_GetFacts_FullMethodName,
		reinsv1.SessionService_GetTurnDiff_FullMethodName,
		reinsv1.SessionService_ListJobs_FullMethodName,
		reinsv1.SessionService_ReadCommandOutput_FullMethodName,
		reinsv1.SessionService_GetBranch_FullMethodName,
		reinsv1.SessionService_GetPart_FullMethodName,
		reinsv1.SessionService_GetUsage_FullMethodName,
		reinsv1.SessionService_Explain_FullMethodName,
		reinsv1.SessionService_ListChoices_FullMethodName,
		reinsv1.SessionService_ListEvents_FullMethodName,
		reinsv1.SessionService_WatchSession_FullMethodName,
		reinsv1.SessionService_WatchTenant_FullMethodName,
		reinsv1.WorkspaceService_GetWorkspace_FullMethodName,
		reinsv1.WorkspaceService_ListWorkspaces_FullMethodName,
		reinsv1.WorkspaceService_ListFiles_FullMethodName,
		reinsv1.WorkspaceService_ReadFile_FullMethodName,
		reinsv1.WorkspaceService_GetDiff_FullMethodName:
		return []Role{Viewer}

	case reinsv1.SessionService_Run_FullMethodName,
		reinsv1.SessionService_RunCommand_FullMethodName,
		reinsv1.SessionService_CreateSession_FullMethodName,
		reinsv1.SessionService_UpdateSession_FullMethodName,
		reinsv1.SessionService_DeleteSession_FullMethodName,
		reinsv1.SessionService_ResumeSession_FullMethodName,
		reinsv1.SessionService_ForkSession_FullMethodName,
		reinsv1.SessionService_StopSession_FullMethodName,
		reinsv1.SessionService_NewConversation_FullMethodName,
		reinsv1.SessionService_Compact_FullMethodName,
		reinsv1.SessionService_RestoreFiles_FullMethodName,
		reinsv1.SessionService_StopJob_FullMethodName,
		reinsv1.SessionService_FindFiles_FullMethodName,
		reinsv1.SessionService_FetchSessionFile_FullMethodName,
		reinsv1.SessionService_SendInput_FullMethodName,
		reinsv1.SessionService_SteerTurn_FullMethodName,
		reinsv1.SessionService_CancelTurn_FullMethodName,
		reinsv1.SessionService_AnswerInteraction_FullMethodName,
		reinsv1.SessionService_SetMode_FullMethodName,
		reinsv1.SessionService_SetPermission_FullMethodName,
		reinsv1.SessionService_SetPosture_FullMethodName,
		reinsv1.SessionService_SetPlanGate_FullMethodName,
		reinsv1.SessionService_SetProhibitions_FullMethodName,
		reinsv1.SessionService_SetPersona_FullMethodName,
		reinsv1.SessionService_SetBackend_FullMethodName,
		reinsv1.SessionService_SetTaskContract_FullMethodName,
		reinsv1.SessionService_SetClientTools_FullMethodName,
		reinsv1.SessionService_SetGoal_FullMethodName,
		reinsv1.SessionService_PauseGoal_FullMethodName,
		reinsv1.SessionService_ResumeGoal_FullMethodName,
		reinsv1.SessionService_ClearGoal_FullMethodName,
		reinsv1.SessionService_CheckHealth_FullMethodName,
		reinsv1.SessionService_ForwardPort_FullMethodName,
		reinsv1.WorkspaceService_CreateWorkspace_FullMethodName,
		reinsv1.WorkspaceService_UploadWorkspace_FullMethodName,
		reinsv1.WorkspaceService_CopyWorkspace_FullMethodName,
		reinsv1.WorkspaceService_WriteFile_FullMethodName,
		reinsv1.WorkspaceService_SyncWorkspace_FullMethodName,
		reinsv1.WorkspaceService_DeleteWorkspace_FullMethodName,
		reinsv1.WorkspaceService_PushBranch_FullMethodName:
		return []Role{Member}

	case reinsv1.AdminService_CreateKey_FullMethodName,
		reinsv1.AdminService_ListKeys_FullMethodName,
		reinsv1.AdminService_RevokeKey_FullMethodName,
		reinsv1.AdminService_ListAuditRecords_FullMethodName:
		return []Role{Admin}

	case reinsv1.AdminService_GetQuotas_FullMethodName:
		return []Role{Viewer, Operator}

	case reinsv1.AdminService_ReportUsage_FullMethodName:
		return []Role{Admin, Operator}

	case reinsv1.AdminService_ListAllSessions_FullMethodName,
		reinsv1.AdminService_StopAnySession_FullMethodName,
		reinsv1.AdminService_ResumeInterruptedGoals_FullMethodName:
		return []Role{Operator}

	case reinsv1.AuthService_GetCaller_FullMethodName,
		reinsv1.AuthService_CreateSignInLink_FullMethodName,
		reinsv1.AuthService_SignOut_FullMethodName:
		return []Role{Viewer, Operator}

	case reinsv1.AuthService_GetSignInOptions_FullMethodName,
		reinsv1.AuthService_RedeemSignInLink_FullMethodName,
		reinsv1.AuthService_ExchangeOidcCode_FullMethodName:
		return []Role{Anyone}

	case internalv1.GoalService_ContinueGoal_FullMethodName:
		return []Role{Service}
	}
	return nil
}
