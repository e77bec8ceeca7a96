// What the engine tells its host. The host must not call back into the engine from these.

export declare function onAdmit(request: i32, gpuHitTokens: i32, hostHitTokens: i32): void;
export declare function onFirstToken(request: i32): void;

// `claim` names the blocks that the request left idle, or is -1 if it left none.
export declare function onPreempt(request: i32, claim: i32, tokens: i32): void;
export declare function onFinish(request: i32, claim: i32): void;

// These two are reported only if the replica was configured to report claims.
export declare function onEvict(claim: i32, blocks: i32): void;
export declare function onClaimEnd(claim: i32): void;
