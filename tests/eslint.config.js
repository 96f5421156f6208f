import js from '@eslint/js';

const MARKUP_FROM_TEXT = ['innerHTML', 'outerHTML', 'insertAdjacentHTML', 'write'];

export default [
    {ignores: ['build/', 'tests/targets/']},
    js.configs.recommended,
    {
        rules: {
            'eqeqeq': 'error',
            'max-len': ['error', 120],
            'no-eval': 'error',
            'no-shadow': 'error',
            'no-var': 'error',
            'prefer-const': ['error', {destructuring: 'all'}],
        },
    },
    {
        files: ['output/page/*.js'],
        rules: {
            // tsc knows the browser's globals, and checks this.
            'no-undef': 'off',
            'no-restricted-properties': ['error', ...MARKUP_FROM_TEXT.map((property) => ({property}))],
        },
    },
];
