#include "arch/disassembler.h"

#if defined(STAKEOUT_STATIC) || defined(STAKEOUT_WITHOUT_ZYDIS)

static bool check(struct error *err)
{
    return disassembler_is_left_out("x86-64", "Zydis 4", err);
}

static unsigned size_of(struct bytes code)
{
    (void)code;
    return 1;
}

const struct disassembler x86_64_disassembler = {.check = check, .size = size_of};

#else

#include <Zydis/Zydis.h>

static bool check(struct error *err)
{
    (void)err;
    return true;
}

static ZydisDecoder make_decoder(void)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return decoder;
}

static unsigned size_of(struct bytes code)
{
    ZydisDecoder decoder = make_decoder();
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
    ZydisDecodedInstruction decoded;
    return ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code.at, code.size, &decoded))
               ? decoded.length
               : 1;
}

static void find_target(struct bytes code, uint64_t address, struct instruction_outline *outline)
{
    ZydisDecoder decoder = make_decoder();
    ZydisDecodedInstruction decoded;
    if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, code.at, code.size, &decoded)))
        return;
    outline->is_call = decoded.mnemonic == ZYDIS_MNEMONIC_CALL;
    if (decoded.raw.imm[0].is_relative)
        outline->target = address + decoded.length + (uint64_t)decoded.raw.imm[0].value.s;
}

static ZydisFormatter make_formatter(void)
{
    ZydisFormatter formatter;
    ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_INTEL);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
    static const ZydisFormatterProperty paddings[] = {ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
                                                      ZYDIS_FORMATTER_PROP_DISP_PADDING,
                                                      ZYDIS_FORMATTER_PROP_IMM_PADDING};
    for (size_t i = 0; i < sizeof paddings / sizeof *paddings; i++)
        ZydisFormatterSetProperty(&formatter, paddings[i], ZYDIS_PADDING_DISABLED);
    return formatter;
}

/* A byte that begins no instruction is "(bad)". */
static struct instruction_text text_of(struct bytes code, uint64_t address)
{
    ZydisDecoder decoder = make_decoder();
    ZydisFormatter formatter = make_formatter();
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    struct instruction_text instruction = {0};
    if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code.at, code.size, &decoded, operands)) ||
        ZYAN_FAILED(ZydisFormatterFormatInstruction(&formatter, &decoded, operands,
                                                    decoded.operand_count_visible, instruction.text,
                                                    sizeof instruction.text, address, NULL)))
        return (struct instruction_text){.text = "(bad)"};
    return instruction;
}

const struct disassembler x86_64_disassembler = {check, size_of, find_target, text_of};

#endif
