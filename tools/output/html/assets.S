// The page's files, as C strings. CMakeLists.txt gives their paths.
.macro text name, path
        .globl  \name
\name:
        .incbin "\path"
        .byte   0
.endm

        .section .rodata
        text    vramtap_page_d3, D3
        text    vramtap_page_script, SCRIPT
        text    vramtap_page_style, STYLE

        .section .note.GNU-stack, "", @progbits
