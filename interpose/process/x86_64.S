// The routines that C++ cannot express. x86_64.h says what each does.

        .text

// glibc resolves RTLD_NEXT and RTLD_DEFAULT relative to the return address, so the real dlsym must
// be reached by a jump.
        .globl  dlsym
        .type   dlsym, @function
dlsym:
        .cfi_startproc
        sub     $24, %rsp
        .cfi_adjust_cfa_offset 24
        mov     %rdi, (%rsp)
        mov     %rsi, 8(%rsp)
        mov     24(%rsp), %rdx
        call    vramtap_route_dlsym
        mov     (%rsp), %rdi
        mov     8(%rsp), %rsi
        add     $24, %rsp
        .cfi_adjust_cfa_offset -24
        mov     (%rsp), %rdx
        jmp     *%rax
        .cfi_endproc
        .size   dlsym, .-dlsym

// On the path of an allocation, so beside the functions that call them.
        .section .text.hot, "ax", @progbits

        .globl  vramtap_caller_registers
        .hidden vramtap_caller_registers
        .type   vramtap_caller_registers, @function
vramtap_caller_registers:
        .cfi_startproc
        mov     (%rsp), %rax
        mov     %rax, (%rdi)
        lea     8(%rsp), %rax
        mov     %rax, 8(%rdi)
        mov     %rbp, 16(%rdi)
        ret
        .cfi_endproc
        .size   vramtap_caller_registers, .-vramtap_caller_registers

        .globl  vramtap_call_in_scope
        .hidden vramtap_call_in_scope
        .type   vramtap_call_in_scope, @function
vramtap_call_in_scope:
        .cfi_startproc
        .cfi_personality 0x1b, scope_personality        // pc-relative, 4 bytes
        sub     $8, %rsp
        .cfi_adjust_cfa_offset 8
        mov     %rdi, %rax
        mov     %rsi, %rdi
        call    *%rax
        add     $8, %rsp
        .cfi_adjust_cfa_offset -8
        ret
        .cfi_endproc
        .size   vramtap_call_in_scope, .-vramtap_call_in_scope

// The unwinder calls this for the frame above, with the phase in the second argument.
        .type   scope_personality, @function
scope_personality:
        .cfi_startproc
        sub     $8, %rsp
        .cfi_adjust_cfa_offset 8
        test    $2, %esi                                // _UA_CLEANUP_PHASE
        jz      1f
        call    vramtap_scope_unwound
1:      mov     $8, %eax                                // _URC_CONTINUE_UNWIND
        add     $8, %rsp
        .cfi_adjust_cfa_offset -8
        ret
        .cfi_endproc
        .size   scope_personality, .-scope_personality

        .section .note.GNU-stack, "", @progbits
